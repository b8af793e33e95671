"""When one rank raises or exits, the job ends. The arguments are the launcher's command."""

import subprocess
import sys

PROGRAM = """
import sys, shardgrad as sg
x = sg.ones(6, split=0)
if sg.rank() == 1:
    {}
print("finished", x.sum().item())
"""

for ending, trace in [("raise KeyError('lost')", "KeyError: 'lost'"), ("sys.exit(3)", "")]:
    command = [*sys.argv[1:], sys.executable, "-c", PROGRAM.format(ending)]
    job = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert job.returncode != 0 and "finished" not in job.stdout and trace in job.stderr, job
