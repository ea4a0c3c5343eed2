"""A mock of Prolific's two links: the one that sends a person to a study, and the one that takes their code."""

import html
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Prolific(ThreadingHTTPServer):
    """`/?as=ID` signs a person in and shows the study's link. `submissions` has what their code made of each."""

    def __init__(self, actions):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.actions, self.study_url, self.submissions, self.referrers = actions, "", {}, []
        # By name, so that to a browser it is another site than the study's 127.0.0.1.
        self.url = f"http://localhost:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, prolific, body = urlsplit(self.path), self.server, "Your studies"
        query = dict(parse_qsl(address.query))
        self.send_response(200)
        if person := query.get("as"):
            link = prolific.study_url
            for name, value in {"PROLIFIC_PID": person, "STUDY_ID": "study1", "SESSION_ID": person[::-1]}.items():
                link = link.replace(f"{{{{%{name}%}}}}", value)
            body = f'<a href="{html.escape(link)}">Open the study</a>'
            self.send_header("Set-Cookie", f"person={person}")
        elif address.path == "/submissions/complete":
            person = self.headers["Cookie"].removeprefix("person=")
            prolific.submissions[person] = prolific.actions.get(query.get("cc"), "unknown code")
            prolific.referrers.append(self.headers["Referer"])
            body = "Submitted"
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
