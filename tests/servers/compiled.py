"""Servers that are compiled from Debian's sources, because its main archive lacks their symbols."""
from tests.debian import compiled, dependency_of


def nginx():
    return compiled("nginx", "./configure --with-cc-opt='-O2 -g -w' --without-http_rewrite_module"
                    " --without-http_gzip_module >/dev/null; make -s", "objs/nginx")


def postgres():
    """It can take the place of the program in Debian's package."""
    package = dependency_of("postgresql")
    version = package.partition("-")[2]
    return compiled(package, "./configure -q --without-readline --without-zlib --without-icu"
                    f" --bindir=/usr/lib/postgresql/{version}/bin"
                    f" --datadir=/usr/share/postgresql/{version}"
                    " --with-system-tzdata=/usr/share/zoneinfo CFLAGS='-O2 -g -w';"
                    " make -s -C src/backend", "src/backend/postgres")
