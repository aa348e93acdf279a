"""Files in, `Dataset` out. Nothing past this package knows a file's shape."""
