"""Find the operation that a generic wrapper kernel was instantiated for.

`elementwise_kernel<4, BinaryFunctor<float, remainder_kernel_cuda()::'lambda'()>>` exists for
`remainder_kernel_cuda`. The rule is structural: follow callable arguments inward, and name the
innermost one. A lambda is named after its enclosing function. A mangled name does not say which
classes are callable, so that is inferred from the kernel's parameters and from naming conventions.
"""

import re
from functools import lru_cache

from cubinsize.names.parser import ANONYMOUS, QualifiedName, parse_leading_arguments, parse_name

_MAX_DEPTH = 24

_CALLABLE = re.compile(
    r"(?i:functor|func\b|function|predicate|lambda|kernel|agent)"
    r"|(?:^|_)(?:ops?|fn?|func|fun)(?:_|$)|[a-z0-9](?:Ops?|Fn|Func)(?:[A-Z_]|$)"
)
_ADAPTOR = re.compile(
    r"(?i:wrappe[rd]|adapt[eo]r|callable|cast_f|(?:unary|binary|reduce|for_each|transform)_?(?:op|f))"
)
_SETTINGS = re.compile(r"(?i:traits|policy|params|parameters|config|args|arguments)\d*(?:_t)?$")
_DATA = re.compile(
    r"(?i:half|float|complex|bf16|fp\d|int\d|^u?(?:int|char|short|long|longlong|double)\d?(?:_|$)"
    r"|array|tuple|pair|vec|span|view|tensor|matrix|iter|ptr|pointer|ref|offset|index|accessor"
    r"|policy|traits|tag|layout|shape|info|state|param|arg|config|meta|constant|null|cast|type"
    r"|count|size|range|list|token|alloc|desc|dim|tile)"
)
_BUILT_IN = re.compile(r"bool|char\w*|short|int|long|float|double|void|true|false|_+[Ii]nt\d+|auto")
_GENERIC_KERNEL = re.compile(
    r"(?i:for_?each|elementwise|element_wise|parallel_(?:for|launch|reduce)|apply|transform"
    r"|^(?:_|static_|device_|cuda_?|gpu_?|generic_)?kernel\d?(?:_agent|_entry)?$)"
)
_LIBRARY_NAMESPACES = ("std", "cuda")  # their functors, such as std::plus, are uninformative


@lru_cache(maxsize=1 << 16)
def find_operation(kernel: str) -> str | None:
    """Return the operation of `kernel`, or None if it is not a wrapper."""
    is_generic = _is_generic(kernel.partition("<")[0])
    for argument in parse_leading_arguments(kernel):
        # A kernel runs an argument's code if it takes that type, or its `Params`, as a parameter.
        if is_generic and f"{argument}::" in kernel and _is_class(parse_name(argument)):  # noqa: SIM102
            if any(
                parameter.startswith(f"{argument}::") for parameter in _parse_parameters(kernel)
            ):
                return _find_lambda_operation(argument, 0) or _format_label(
                    _unwrap_guards(parse_name(argument))
                )
        if operation := _find_lambda_operation(argument, 0):
            return operation
        operation = _find_functor(argument, is_generic, 0)
        if operation and (is_generic or argument in _parse_parameters(kernel)):
            return operation
    return None


@lru_cache(maxsize=1 << 12)
def _is_generic(template: str) -> bool:
    return bool(_GENERIC_KERNEL.search(template.rpartition("::")[2]))


def _parse_parameters(kernel: str) -> tuple[str, ...]:
    """Return the parameter types of `kernel`. This is slow, as it parses the whole name."""
    return parse_name(kernel).leaf.parameters or ()


@lru_cache(maxsize=1 << 16)
def _find_lambda_operation(text: str, depth: int) -> str | None:
    """Return the function around the innermost lambda in `text`, or the functor that it wraps."""
    if depth > _MAX_DEPTH or ("'lambda" not in text and "$_" not in text):
        return None
    name = parse_name(text)
    is_lambda = name.leaf.is_lambda
    for argument in _list_arguments(name):
        if operation := _find_lambda_operation(argument, depth + 1):
            return operation
    if not is_lambda:
        return None
    # A launcher's own lambda, as in gpu_kernel_impl<Functor>(..., Functor const&)::'lambda'.
    parameter_types = {
        parameter.removesuffix("&").removesuffix(" const") for parameter in _list_parameters(name)
    }
    for argument in _list_arguments(name):
        if argument in parameter_types and (operation := _find_functor(argument, False, depth + 1)):
            return operation
    return _format_label(name)


@lru_cache(maxsize=1 << 16)
def _find_functor(text: str, any_class: bool, depth: int) -> str | None:
    """Return the innermost functor in `text`. With `any_class`, any non-data class qualifies."""
    if depth > _MAX_DEPTH or (not text[:1].isidentifier() and not text.startswith(ANONYMOUS)):
        return None
    name = parse_name(text)
    leaf = name.leaf.name
    if not _is_class(name) or _SETTINGS.search(leaf):
        return None
    is_adaptor = bool(_ADAPTOR.search(leaf))
    if not (is_adaptor or _CALLABLE.search(leaf) or (any_class and not _DATA.search(leaf))):
        return None
    for may_be_any in (False, True) if is_adaptor else (False,):
        for argument in name.leaf.arguments or ():
            if operation := _find_functor(argument, may_be_any, depth + 1):
                return operation
    return None if name.scopes[0].name in _LIBRARY_NAMESPACES else _format_label(name)


def _unwrap_guards(name: QualifiedName) -> QualifiedName:
    """Unwrap classes whose only argument is a class template, as in `OnSm90<Gemm<...>>`."""
    while len(arguments := name.leaf.arguments or ()) == 1:
        inner = parse_name(arguments[0])
        if not _is_class(inner) or not inner.leaf.arguments or _SETTINGS.search(inner.leaf.name):
            break
        name = inner
    return name


def _is_class(name: QualifiedName) -> bool:
    leaf = name.leaf.name
    is_plain = not name.prefix and not name.suffix and leaf.isidentifier()
    return is_plain and not _BUILT_IN.fullmatch(leaf)


def _list_arguments(name: QualifiedName) -> list[str]:
    return [argument for scope in name.scopes for argument in scope.arguments or ()]


def _list_parameters(name: QualifiedName) -> list[str]:
    return [parameter for scope in name.scopes for parameter in scope.parameters or ()]


def _format_label(name: QualifiedName) -> str:
    """Return the qualified name up to the first lambda or `operator()`."""
    scopes = []
    for scope in name.scopes:
        if scope.is_lambda or scope.name == "operator()":
            break
        scopes.append(scope.name)
    return "::".join(scopes) or name.template
