"""Headless browsers that reach no network, and the few things that each is asked in its own way."""
import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service as ChromeService
from selenium.webdriver.firefox.service import Service as FirefoxService

from tests.harness import ROOT

HEIGHT = 900


class Chromium(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or shutil.which("chromium-browser")
        for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                     "disable-background-networking", "disable-component-update",
                     "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND",
                     f"window-size=1280,{HEIGHT}", "disable-lcd-text",
                     *["no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(service=ChromeService(shutil.which("chromedriver")), options=options)

    def set_width(self, width, height=HEIGHT):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def set_scheme(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def allow_scripts(self, allowed):
        self.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not allowed})

    def take_console(self):
        return self.get_log("browser")

    def take_requests(self):
        events = [json.loads(each["message"])["message"] for each in self.get_log("performance")]
        return {each["params"]["request"]["url"] for each in events
                if each["method"] == "Network.requestWillBeSent"}


class Firefox(webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
        options.add_argument("-headless")
        for name, value in {"network.dns.disabled": True, "network.proxy.type": 0,
                            "general.smoothScroll": False, "fission.autostart": False,
                            "dom.ipc.processPrelaunch.enabled": False}.items():
            options.set_preference(name, value)
        driver = str(ROOT / "build" / "geckodriver" / "bin" / "geckodriver")
        super().__init__(options=options, service=FirefoxService(
            driver, service_args=["--allow-system-access"], log_path=os.devnull))

    def in_browser(self, script, *arguments):
        """Runs a script in Firefox's own window, not in the page."""
        with self.context(self.CONTEXT_CHROME):
            return self.execute_script(script, *arguments)

    def set_width(self, width, height=HEIGHT):
        """The window has a least width, so this sizes the page within it."""
        self.in_browser("""
            const {style} = gBrowser.selectedBrowser;
            style.minWidth = style.maxWidth = `${arguments[0]}px`;""", width)

    def set_scheme(self, scheme):
        self.in_browser("""Services.prefs.setIntPref(
            "layout.css.prefers-color-scheme.content-override", arguments[0])""",
                        ["dark", "light"].index(scheme))

    def allow_scripts(self, allowed):
        self.in_browser('Services.prefs.setBoolPref("javascript.enabled", arguments[0])', allowed)

    def take_console(self):
        return self.in_browser("""
            const all = Services.console.getMessageArray().map(each => each.message);
            Services.console.reset();
            return all.filter(message => message.includes("report.html"));""")
