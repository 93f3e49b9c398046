"""Debian's Tomcat and Jetty, each with two copies of tests/targets/webapp: ROOT and other."""
import contextlib
import http.client
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.harness import TARGETS, Target, wait_until
from tests.java import JARS
from tests.servers.loads import free_port, get

TOMCAT = Path("/usr/share/tomcat10")
JETTY_JARS = JARS + [f"/usr/share/java/jetty9-{name}.jar"
                     for name in ("webapp", "xml", "util-ajax")]
WEB_XML = """<web-app version="3.0" metadata-complete="true">
  <servlet><servlet-name>cart</servlet-name><servlet-class>com.shop.Cart</servlet-class></servlet>
  <servlet-mapping><servlet-name>cart</servlet-name><url-pattern>/*</url-pattern></servlet-mapping>
</web-app>"""
SERVER_XML = """<Server port="-1">
  <Listener className="org.apache.catalina.core.JreMemoryLeakPreventionListener"/>
  <Listener className="org.apache.catalina.core.ThreadLocalLeakPreventionListener"/>
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="{port}"/>
    <Engine name="Catalina" defaultHost="localhost" backgroundProcessorDelay="1">
      <Host name="localhost" appBase="webapps"/>
    </Engine>
  </Service>
</Server>"""


def install_webapps(jdk, folder, package, jars):
    source = (TARGETS / "webapp" / "Cart.java").read_text()
    (folder / "Cart.java").write_text(source.replace("jakarta.", f"{package}."))
    inside = folder / "webapps" / "ROOT" / "WEB-INF"
    (inside / "classes").mkdir(parents=True)
    (inside / "web.xml").write_text(WEB_XML)
    jdk.tool("javac", "-cp", ":".join(map(str, jars)), "-d", inside / "classes",
             folder / "Cart.java")
    shutil.copytree(inside.parent, folder / "webapps" / "other")


def prepare_tomcat(jdk, folder, port):
    install_webapps(jdk, folder, "jakarta", [TOMCAT / "lib" / "servlet-api.jar"])
    (folder / "conf").mkdir()
    (folder / "conf" / "server.xml").write_text(SERVER_XML.format(port=port))
    (folder / "conf" / "context.xml").write_text(
        "<Context><WatchedResource>WEB-INF/web.xml</WatchedResource></Context>")
    (folder / "conf" / "catalina.properties").write_text(
        f"common.loader={TOMCAT}/lib/*.jar\ntomcat.util.scan.StandardJarScanFilter.jarsToSkip=*\n")
    opened = [f"--add-opens={name}=ALL-UNNAMED" for name in (
        "java.base/java.lang", "java.base/java.io", "java.base/java.util",
        "java.base/java.util.concurrent", "java.rmi/sun.rmi.transport")]
    return [*opened, "-cp", f"{TOMCAT}/bin/bootstrap.jar:{TOMCAT}/bin/tomcat-juli.jar",
            f"-Dcatalina.home={TOMCAT}", f"-Dcatalina.base={folder}",
            "-Djava.util.logging.manager=org.apache.juli.ClassLoaderLogManager",
            "org.apache.catalina.startup.Bootstrap", "start"]


def prepare_jetty(jdk, folder, port):
    install_webapps(jdk, folder, "javax", JETTY_JARS)
    jars = ":".join(JETTY_JARS)
    jdk.tool("javac", "-cp", jars, "-d", folder, TARGETS / "webapp" / "JettyHost.java")
    return ["-cp", f"{folder}:{jars}", "JettyHost", port]


def version_of(port, path="/"):
    """Tells one deployment from the next. None while there is none."""
    with contextlib.suppress(OSError, ValueError, IndexError, http.client.HTTPException):
        return get(port, path)
    time.sleep(0.1)


@contextlib.contextmanager
def serving(server, jdk, folder, *flags):
    """Gives the JVM, with its `port` and a function `redeploy`."""
    port = free_port()
    words = {"tomcat": prepare_tomcat, "jetty": prepare_jetty}[server](jdk, folder, port)
    command = [jdk.home / "bin" / "java", "-Xmx256m", f"-Djava.io.tmpdir={folder}", *flags, *words]

    def redeploy():
        old = version_of(port)
        watched = folder / "webapps" / "ROOT" / "WEB-INF" / "web.xml"
        turns = itertools.count()

        def has_reloaded():
            version = version_of(port)
            # Tomcat takes no notice of a file that has changed within the last second. It also
            # misses a change that comes just after a reload, so the file may have to change again.
            if version == old and next(turns) % 80 == 0:
                os.utime(watched, (0, watched.stat().st_mtime - 10))
            time.sleep(0.1)
            return version not in (None, old)

        wait_until(has_reloaded, "it has reloaded")

    with Target(*map(str, command), cwd=folder, is_silent=True, stderr=subprocess.DEVNULL) as jvm:
        wait_until(lambda: version_of(port) and version_of(port, "/other/"), "it serves")
        jvm.port, jvm.redeploy = port, redeploy
        yield jvm
