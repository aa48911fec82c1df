from tests.github.fake.job import base, github, jobs  # noqa: F401
