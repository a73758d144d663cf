import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
PROGRAMS = ("docker", "kind", "kubectl", "helm")


class CommandError(Exception):
    pass


def run(*command, stdin=None, text=True):
    """What the command printed. If it fails, the error holds what it said."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=text)
    if done.returncode:
        said = done.stderr + done.stdout[-2000:] if text else done.stderr.decode()
        raise CommandError(f"{' '.join(words[:8])} failed:\n{said}")
    return done.stdout
