"""The list of all kinds of limit."""

from cubinsize.budget.kinds import binaries, deny, gpu, metric, unchanged

LIMIT_KINDS = [metric.KIND, gpu.KIND, deny.KIND, binaries.KIND, unchanged.KIND]
