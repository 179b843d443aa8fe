#!/usr/bin/env python
from nexusweb.main import main

if __name__ == "__main__":
    main()
