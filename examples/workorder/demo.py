"""Starts the record service, and runs `workorder` against it. Arguments go to `peas live`."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent

with (
    TemporaryDirectory() as folder,  # The service forgets everything, so the journal does too.
    subprocess.Popen([sys.executable, HERE / "service.py"], stdout=subprocess.PIPE) as service,
):
    try:
        port = service.stdout.readline().decode().strip()
        live = ["live", "workorder", HERE / "requests.csv", "--tools", HERE / "tools.py"]
        env = os.environ | {"RECORDS_PORT": port, "PEAS_JOURNAL": str(Path(folder, "peas.db"))}
        code = subprocess.call([sys.executable, "-m", "peaslab", *live, *sys.argv[1:]], env=env)
    finally:
        service.terminate()
sys.exit(code)
