from tests.core.explain.sources import MemorySource as Stories
from tests.core.explain.sources import support

__all__ = ["Stories", "support"]
