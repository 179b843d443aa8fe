"""Imported first by benchmarks that use the tests' helpers, which need Django to be set up."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
