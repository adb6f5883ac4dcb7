"""What running tests gives. `rules test --format json` prints a `Results`."""

from pydantic import BaseModel, computed_field

from horus_rules.diagnose.answers import Why


class Miss(BaseModel):
    """An expectation that was not met."""

    place: str
    expected: str
    found: str


class Result(BaseModel):
    name: str
    rule: str
    place: str
    passed: bool
    misses: list[Miss] = []
    why: Why | None = None  # the rule's working, where the test failed


class Results(BaseModel):
    files: int
    tests: list[Result]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> int:
        return sum(test.passed for test in self.tests)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> int:
        return len(self.tests) - self.passed
