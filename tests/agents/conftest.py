from tests.verify.conftest import in_its_own_folder  # noqa: F401
