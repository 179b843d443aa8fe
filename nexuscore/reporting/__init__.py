"""Reports: their format, their recording and their delivery."""
