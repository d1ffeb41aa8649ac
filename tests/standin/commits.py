"""The stand-in's commits: a straight default branch, and nightlies that are committed apart from it."""

import secrets
import time

from tests.standin.description import make
from tests.standin.issues import iso, user
from tests.standin.server import error


class Commits:
    def __init__(self):
        self.messages, self._dates = {}, {}
        self.main = [self._commit("The first commit")]

    def push(self, message):
        with self.lock:
            sha = self._commit(message)
            self.main.append(sha)
            return sha

    def revert(self, sha):
        subject = self.messages[sha].partition("\n")[0]
        return self.push(f'Revert "{subject}"\n\nThis reverts commit {sha}.')

    def cut_nightly(self, of=None):
        """Returns the nightly's own commit, which is what its torch reports."""
        return self._commit(f"2025-01-20 nightly release ({of or self.main[-1]})")

    def repos_list_commits(self, call, owner, repo):
        listed = [sha for sha in reversed(self.main) if self._dates[sha] >= call.query.get("since", "")]
        return self.paged(call, [*map(self._described_commit, listed)])

    def git_get_commit(self, call, owner, repo, commit_sha):
        if commit_sha not in self.messages:
            raise error(404, "Not Found")
        return make("git-commit", sha=commit_sha, message=self.messages[commit_sha])

    def repos_compare_commits_with_basehead(self, call, owner, repo, basehead):
        base, head = (self.main[-1] if name == "main" else name for name in basehead.split("..."))
        if not {base, head} <= set(self.messages):
            raise error(404, "Not Found")
        if not {base, head} <= set(self.main):
            return self._comparison("diverged", 2000, self.main[0])
        ahead = self.main.index(head) - self.main.index(base)
        status = "ahead" if ahead > 0 else "behind" if ahead else "identical"
        return self._comparison(status, max(ahead, 0), base if ahead > 0 else head)

    def _comparison(self, status, ahead_by, merge_base):
        base = self._described_commit(merge_base)
        return make("commit-comparison", status=status, ahead_by=ahead_by, base_commit=base, merge_base_commit=base)

    def _described_commit(self, sha):
        inner = make("commit")["commit"] | {"message": self.messages[sha]}
        return make("commit", sha=sha, commit=inner, author=user("author"), committer=user("pytorchmergebot"))

    def _commit(self, message):
        sha = secrets.token_hex(20)
        self.messages[sha], self._dates[sha] = message, iso(time.time())
        return sha
