"""Other formats to traces. A new format is one file here and one entry in `convert.FORMATS`."""

from .convert import Imported, import_log
from .options import ImportOptions

__all__ = ["ImportOptions", "Imported", "import_log"]
