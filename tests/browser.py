"""Headless Chromium, driven over WebDriver with the standard library."""

import base64
import json
import re
import subprocess
import urllib.request

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Browser:
    def __init__(self, width=1440, height=900):
        self.driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True)
        started = next(filter(None, (re.search(r"successfully on port (\d+)", line) for line in self.driver.stdout)))
        self.address = f"http://127.0.0.1:{started[1]}/session"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        # Chromium's sandbox does not start in a container.
        arguments = ["--headless", "--no-sandbox", "--disable-dev-shm-usage", f"--window-size={width},{height}"]
        wanted = {"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}}
        self.address += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]

    def close(self):
        self.call("", method="DELETE")
        self.driver.terminate()
        self.driver.communicate()

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        with self.opener.open(urllib.request.Request(self.address + path, data, method=method)) as reply:
            return json.load(reply)["value"]

    def open(self, file):
        self.call("/url", {"url": file.as_uri()})

    def run(self, script, *arguments):
        return self.call("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)

    def find(self, selector, text=""):
        """The first element that matches and holds the text."""
        script = "return [...document.querySelectorAll(arguments[0])].find((e) => e.textContent.includes(arguments[1]))"
        element = self.run(script, selector, text)
        assert element, f"no {selector} holds {text!r}"
        return element

    def box(self, selector, text=""):
        return self.run("return arguments[0].getBoundingClientRect()", self.find(selector, text))

    def click(self, selector, text="", drag=None):
        """Press the mouse on an element, where a user would see it, and release it there or `drag` pixels on."""
        steps = [{"type": "pointerMove", "origin": self.find(selector, text), "x": 0, "y": 0}]
        steps.append({"type": "pointerDown", "button": 0})
        if drag:
            steps.append({"type": "pointerMove", "origin": "pointer", "x": drag[0], "y": drag[1]})
        steps.append({"type": "pointerUp", "button": 0})
        self.call("/actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]})

    def type(self, selector, keys):
        self.call(f"/element/{self.find(selector)[ELEMENT]}/value", {"text": keys})

    def console(self):
        """The messages since the last call: errors, warnings and refused requests."""
        return [entry["message"] for entry in self.call("/se/log", {"type": "browser"})]

    def screenshot(self, file):
        file.write_bytes(base64.b64decode(self.call("/screenshot")))
