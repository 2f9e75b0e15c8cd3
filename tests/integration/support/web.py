"""Asking the HTTP port."""
import base64
import http.client
import json

from .waiting import PATIENCE_S


def request(port, path, method="GET", password=None, **headers):
    if password is not None:
        headers["Authorization"] = "Basic " + base64.b64encode(f"default:{password}".encode()).decode()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode("utf-8", "replace")
        return response
    finally:
        connection.close()


def get_json(port, path):
    return json.loads(request(port, path).text)
