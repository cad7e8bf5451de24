import subprocess

import pytest


class Checkout:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "-q")

    def git(self, *words):
        settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgSign=false"]
        command = ["git", *(f for setting in settings for f in ("-c", setting)), *words]
        return subprocess.check_output(command, cwd=self.root, text=True)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", ".")
        self.git("commit", "-qm", "change")

    def contents(self):
        """Every file but the index, in which git keeps a cache of file times."""
        files = {path for path in self.root.rglob("*") if path.is_file()}
        staged = self.git("ls-files", "--stage")
        return staged, {path: path.read_bytes() for path in files - {self.root / ".git/index"}}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    made = Checkout(tmp_path.resolve() / "my project")
    monkeypatch.chdir(made.root)
    return made
