"""Turn other tools' files into reports. To add a format, name its module in `FORMATS`."""
