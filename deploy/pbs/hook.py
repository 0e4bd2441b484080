"""A hook that checks each of a job's nodes before the job starts. Install it on the server:

qmgr -c 'create hook fleetramp event=execjob_begin,alarm=40'
qmgr -c 'import hook fleetramp application/x-python default /usr/share/fleetramp/pbs/hook.py'
qmgr -c 'set server operators += root@*.DOMAIN'
"""

import os
import subprocess

import pbs  # type: ignore[import-not-found]

PROGRAM = os.environ.get("FLEETRAMP", "/usr/bin/fleetramp")
CONFIG = os.environ.get("FLEETRAMP_CONFIG", "/etc/fleetramp/check.toml")
# The check exits with this code only if the node has failed and is offline.
NODE_IS_OFFLINE = 2
# This has to stay under the hook's alarm, since PBS rejects the job when that goes off.
LONGEST_CHECK_S = 35


def why_the_node_is_offline() -> str:
    """Returns nothing if the job may run. A program that is missing or hangs says nothing of the node."""
    command = [PROGRAM, "check", "--hook", "pbs", "--config", CONFIG, "--name", pbs.get_local_nodename()]
    try:
        ended = subprocess.run(command, stdout=subprocess.PIPE, timeout=LONGEST_CHECK_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        pbs.logmsg(pbs.LOG_WARNING, f"fleetramp: {error}; the job may run")
        return ""
    if ended.returncode != NODE_IS_OFFLINE:
        return ""
    return ended.stdout.decode(errors="replace").strip()


reason = why_the_node_is_offline()
if reason:
    pbs.event().job.rerun()
    pbs.event().reject(reason)
pbs.event().accept()
