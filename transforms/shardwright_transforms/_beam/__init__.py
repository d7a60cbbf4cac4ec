"""The public stages. Only this package, and the file systems in `_storage`, import Beam."""
