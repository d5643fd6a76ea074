"""Runs the benchmarks: every module here that has a `main`, or those named as arguments."""

import subprocess
import sys
from pathlib import Path

found = sorted(
    p.stem for p in Path(__file__).parent.glob("[!_]*.py") if "def main(" in p.read_text()
)
failed = False
for name in sys.argv[1:] or found:
    print(f"\n== {name}", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"tests.bench.{name}"]).returncode != 0
sys.exit(failed)
