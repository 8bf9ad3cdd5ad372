import os

# A fallback to plain Python must not hide one of the compiler's own errors.
os.environ["PIJIT_STRICT"] = "1"
for name in ("PIJIT_TRACE", "PIJIT_DISABLE"):
    os.environ.pop(name, None)
