"""A web service that embeds a model. Every worker sees every commit, whoever makes it.

    gunicorn --preload --workers 2 --bind 127.0.0.1:8000 'service:create_app("films.db")'

It has no authentication: keep it behind whatever guards your other internal services.
"""

import os

from flask import Flask, request

import recocluster


def create_app(path: str) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    model = recocluster.open(path, create=False)
    model.recommend()  # under --preload, the events are loaded once, before the workers fork

    def wanted() -> int:
        return min(request.args.get("k", 10, type=int), 100)

    @app.get("/recommend")
    def recommend():
        found = model.recommend(
            request.args.get("user"),
            wanted(),
            history=request.args.getlist("like"),
            exclude=request.args.getlist("exclude"),
            per_cluster=request.args.get("per_cluster", type=int),
        )
        return {"items": [row._asdict() for row in found], "worker": os.getpid()}

    @app.get("/similar")
    def similar():
        return {"items": [row._asdict() for row in model.similar(request.args["item"], wanted())]}

    @app.post("/events")
    def observe():
        event = request.get_json()
        if not isinstance(event, dict):
            raise recocluster.InputError('send {"user": ..., "item": ..., "weight": 1}')
        new = model.observe([event.get("user")], [event.get("item")], [event.get("weight", 1)])
        return {"stored": new}, 201

    @app.errorhandler(recocluster.InputError)
    @app.errorhandler(recocluster.NotFoundError)
    def refuse(error: recocluster.RecoclusterError):
        return {"error": str(error)}, 404 if isinstance(error, recocluster.NotFoundError) else 400

    return app
