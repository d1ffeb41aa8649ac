"""The stand-in's issues: what people do to them, and the API over them."""

import base64
import time
from datetime import UTC, datetime

from tests.standin.description import make
from tests.standin.server import Reply, error

REPOSITORY = "pytorch/pytorch"
BOT = "mps-repro[bot]"
PERMISSION_OF_ROLE = {"admin": "admin", "maintain": "write", "write": "write", "triage": "read", "read": "read"}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def label_named(name):
    return make("label", name=name, archived_by=user("maintainer"))


def user(login):
    return make("simple-user", login=login, type="Bot" if login.endswith("[bot]") else "User")


class Issues:
    def __init__(self):
        self.issues, self.comments, self.reactions, self.fates = {}, [], {}, {}
        self.roles = {"maintainer": "write", "triager": "triage"}
        self.files = {}

    # What people do

    def open_issue(self, report, *, author="reporter", labels=(), age=0, announce=True, **fields):
        """`report` is Markdown whose first line is the title."""
        title, _, body = report.partition("\n")
        with self.lock:
            number, now = len(self.issues) + 1, iso(time.time() - age)
            self.issues[number] = make(
                "issue",
                id=next(self.ids),
                number=number,
                title=title.removeprefix("# "),
                body=body or None,
                user=user(author),
                labels=[label_named(name) for name in labels],
                state="open",
                comments=0,
                html_url=f"{self.url}/{self.name}/issues/{number}",
                created_at=now,
                updated_at=now,
                **fields,
            )
        if announce:
            self.emit("issues", "opened", issue=self.issues[number])
        return number

    def change(self, number, action, *, announce=True, event=None, **fields):
        with self.lock:
            self._touch(number)
            self.issues[number] |= fields
        if announce:
            self.emit("issues", action, issue=self.issues[number], **event or {})

    def edit(self, number, report, **options):
        self.change(number, "edited", body=report.partition("\n")[2], **options)

    def label(self, number, name):
        label = label_named(name)
        event = {"label": label, "sender": user("maintainer")}
        self.change(number, "labeled", event=event, labels=[*self.issues[number]["labels"], label])

    def unlabel(self, number, name):
        self.change(
            number, "unlabeled", labels=[label for label in self.issues[number]["labels"] if label["name"] != name]
        )

    def set_state(self, number, state, **options):
        """`state` is `open`, `closed` or `locked`."""
        was_locked = self.issues[number]["locked"]
        action = state if state != "open" else "unlocked" if was_locked else "reopened"
        self.change(
            number, action, state="closed" if state == "closed" else "open", locked=state == "locked", **options
        )

    def remove(self, number, fate, *, announce=True):
        """`fate` is `deleted`, `transferred`, or `hidden` for a transfer to where the App may not look."""
        self.fates[number] = fate
        self.change(number, "deleted" if fate == "deleted" else "transferred", announce=announce)

    def say(self, number, body, *, author="maintainer"):
        comment = self._add_comment(number, body, author)
        self.emit("issue_comment", "created", issue=self.issues[number], comment=comment)
        return comment

    # What tests look at

    def bot_comments(self, number):
        return [comment["body"] for comment in self._comments_on(number) if comment["user"]["login"] == BOT]

    def labels(self, number):
        return [label["name"] for label in self.issues[number]["labels"]]

    # The API

    def issues_create(self, call, owner, repo):
        return Reply(201, self.issues[self.open_issue(f"{call.body['title']}\n{call.body['body']}", announce=False)])

    def issues_update(self, call, owner, repo, issue_number):
        self.set_state(int(issue_number), call.body["state"], announce=False)
        return self._issue(issue_number)

    def issues_get(self, call, owner, repo, issue_number):
        if self.fates.get(int(issue_number)) == "transferred":
            return error(301, "Moved Permanently", Location=f"{self.url}/repositories/7/issues/1")
        return self._issue(issue_number)

    def issues_list_for_repo(self, call, owner, repo):
        found = [i for n, i in self.issues.items() if n not in self.fates and f"{owner}/{repo}" == self.name]
        found = [issue for issue in found if issue["updated_at"] >= call.query.get("since", "")]
        return self.paged(call, sorted(found, key=lambda issue: issue["updated_at"], reverse=True))

    def issues_list_comments(self, call, owner, repo, issue_number):
        return self.paged(call, self._comments_on(self._issue(issue_number)["number"]))

    def issues_list_comments_for_repo(self, call, owner, repo):
        return self.paged(call, [c for c in self.comments if c["updated_at"] >= call.query.get("since", "")])

    def issues_create_comment(self, call, owner, repo, issue_number):
        if self._issue(issue_number)["locked"]:
            raise error(403, "Unable to create comment because issue is locked.")
        if len(call.body["body"]) > 65536:
            raise error(422, "Body is too long (maximum is 65536 characters)")
        return Reply(201, self._add_comment(int(issue_number), call.body["body"], BOT))

    def issues_update_comment(self, call, owner, repo, comment_id):
        comment = self._comment(comment_id)
        assert comment["user"]["login"] == BOT, "the App edited a person's comment"
        comment |= {"body": call.body["body"], "updated_at": iso(time.time())}
        return comment

    def reactions_create_for_issue_comment(self, call, owner, repo, comment_id):
        self.reactions.setdefault(self._comment(comment_id)["id"], set()).add(call.body["content"])
        return Reply(201, make("reaction", content=call.body["content"]))

    def issues_add_labels(self, call, owner, repo, issue_number):
        issue = self._issue(issue_number)
        new = [name for name in call.body["labels"] if name not in self.labels(issue["number"])]
        issue["labels"] += [label_named(name) for name in new]
        return issue["labels"]

    def issues_remove_label(self, call, owner, repo, issue_number, name):
        issue = self._issue(issue_number)
        if name not in self.labels(issue["number"]):
            raise error(404, "Label does not exist")
        issue["labels"] = [label for label in issue["labels"] if label["name"] != name]
        return issue["labels"]

    def repos_get_collaborator_permission_level(self, call, owner, repo, username):
        role = self.roles.get(username, "read")  # what a stranger has on a public repository
        if role is None:
            raise error(404, "Not Found")
        return {"permission": PERMISSION_OF_ROLE[role], "role_name": role, "user": None}

    def repos_get_content(self, call, owner, repo, path):
        if path not in self.files:
            raise error(404, "Not Found")
        content = base64.encodebytes(self.files[path].encode()).decode()
        return make("content-file", path=path, encoding="base64", content=content)

    def _issue(self, number):
        if self.fates.get(int(number)) == "deleted":
            raise error(410, "This issue was deleted")
        if int(number) not in self.issues or int(number) in self.fates:
            raise error(404, "Not Found")
        return self.issues[int(number)]

    def _comment(self, id):
        if found := [comment for comment in self.comments if comment["id"] == int(id)]:
            return found[0]
        raise error(404, "Not Found")

    def _comments_on(self, number):
        end = f"/{number}"
        return [comment for comment in self.comments if comment["issue_url"].endswith(end)]

    def _add_comment(self, number, body, author):
        with self.lock:
            id, now = next(self.ids), iso(time.time())
            comment = make(
                "issue-comment",
                id=id,
                body=body,
                user=user(author),
                html_url=f"{self.issues[number]['html_url']}#issuecomment-{id}",
                issue_url=f"{self.url}/repos/{self.name}/issues/{number}",
                created_at=now,
                updated_at=now,
            )
            self.comments.append(comment)
            self.issues[number]["comments"] += 1
            self._touch(number, lag=1)  # as in recorded payloads
            return comment

    def _touch(self, number, lag=0):
        self.issues[number]["updated_at"] = max(self.issues[number]["updated_at"], iso(time.time() + lag))
