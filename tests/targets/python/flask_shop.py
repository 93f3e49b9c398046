"""A Flask application. Each request to /leak is remembered for ever, with 20,000 bytes."""
import os

import flask

app = flask.Flask(__name__)
PAGE = "{{ count }} {% for item in items %}<li>{{ item.name }}</li>{% endfor %}"


class Audit:
    entries = []

    def __init__(self, request):
        self.headers, self.body = dict(request.headers), os.urandom(20000)
        Audit.entries.append(self)


@app.route("/")
def index():
    items = [{"name": f"item {number}"} for number in range(20)]
    return flask.render_template_string(PAGE, count=len(Audit.entries), items=items)


@app.route("/leak")
def leak():
    Audit(flask.request)
    return str(len(Audit.entries))
