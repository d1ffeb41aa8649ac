"""The stand-in's commits: a straight default branch, branches off it, and nightlies that are committed apart."""

import secrets
import time

from tests.standin.description import make
from tests.standin.issues import iso, user
from tests.standin.server import error


class Commits:
    def __init__(self):
        self.messages, self._dates, self._parents, self.changes, self.branches = {}, {}, {}, {}, {}
        self.main = [self.commit_on(None, "The first commit")]

    def push(self, message, files=None):
        """`files` are the texts that the commit changes, by path."""
        with self.lock:
            sha = self.commit_on(self.main[-1], message, files)
            self.main.append(sha)
            return sha

    def revert(self, sha):
        subject = self.messages[sha].partition("\n")[0]
        return self.push(f'Revert "{subject}"\n\nThis reverts commit {sha}.')

    def cut_nightly(self, of=None):
        """Returns the nightly's own commit, which is what its torch reports."""
        return self.commit_on(None, f"2025-01-20 nightly release ({of or self.main[-1]})")

    def commit_on(self, parent, message="A change", files=None, sha=None):
        sha = sha or secrets.token_hex(20)
        self.messages[sha], self._dates[sha] = message, iso(time.time())
        self._parents[sha], self.changes[sha] = parent, files or {}
        return sha

    def files_at(self, sha):
        return {path: text for each in reversed(self._ancestry(sha)) for path, text in self.changes[each].items()}

    def repos_list_commits(self, call, owner, repo):
        ancestry = self._ancestry(call.query.get("sha", self.main[-1]))
        listed = [sha for sha in ancestry if self._dates[sha] >= call.query.get("since", "")]
        if "path" in call.query:
            listed = [sha for sha in listed if any(path.startswith(call.query["path"]) for path in self.changes[sha])]
        return self.paged(call, [*map(self._described_commit, listed)])

    def git_get_commit(self, call, owner, repo, commit_sha):
        if commit_sha not in self.messages:
            raise error(404, "Not Found")
        committer = make("git-commit")["committer"] | {"date": self._dates[commit_sha]}
        return make("git-commit", sha=commit_sha, message=self.messages[commit_sha], committer=committer)

    def repos_compare_commits_with_basehead(self, call, owner, repo, basehead):
        branches = {"main": self.main[-1], **self.branches}
        base, head = (self._ancestry(branches.get(name, name)) for name in basehead.split("..."))
        ahead = [sha for sha in head if sha not in base]
        if ahead == head:
            return self._comparison("diverged", 2000, self.main[0])
        merge_base = head[len(ahead)]
        is_behind = merge_base != base[0]
        status = [["identical", "behind"], ["ahead", "diverged"]][bool(ahead)][is_behind]
        paths = sorted({path for sha in ahead for path in self.changes[sha]})
        files = [make("diff-entry", filename=path, status="modified") for path in paths]
        return self._comparison(status, len(ahead), merge_base) | {"files": files}

    def _ancestry(self, sha):
        """That commit and those before it, newest first."""
        if sha not in self.messages:
            raise error(404, "Not Found")
        found = [sha]
        while self._parents[found[-1]]:
            found.append(self._parents[found[-1]])
        return found

    def _comparison(self, status, ahead_by, merge_base):
        base = self._described_commit(merge_base)
        return make("commit-comparison", status=status, ahead_by=ahead_by, base_commit=base, merge_base_commit=base)

    def _described_commit(self, sha):
        inner = make("commit")["commit"] | {"message": self.messages[sha]}
        return make("commit", sha=sha, commit=inner, author=user("author"), committer=user("pytorchmergebot"))
