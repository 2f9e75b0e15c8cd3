"""Environments in which libfaketime sets a server's wall clock, and no other, off from the machine's."""
import glob
import os

import pytest


def faked_clock(**settings):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("faketime is not installed")
    return {"LD_PRELOAD": libraries[0], "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"} | settings


def shifted_clock(offset_s):
    return faked_clock(FAKETIME=f"{offset_s:+}")
