# make            build/whymem; installs nothing
# make demo       install what is missing, start a leaking program, and ask why
# make test       install what is missing, and run the tests
# make lint, bench, install, sanitize, test-libcs, test-jdks, fuzz, clean: docs/development.md

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
WERROR ?=

# Every x86-64 processor since 2008 has popcnt, and the block index leans on it.
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -I. -pthread -mpopcnt -Wall -Wextra -Wshadow -Wvla \
	-Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
LIBRARIES = -lreadline -lunwind-ptrace -lunwind-generic -lunwind -ldw -lelf -liberty -ljansson \
	-lzstd -lz
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

SOURCES := $(wildcard base/*.c symbols/*.c symbols/*/*.c unwind/*.c inspector/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
FUZZERS := $(FUZZ_SOURCES:%.c=$(BUILD)/%)
JDK_RELEASES ?= 8 11 17 21 25
FUZZ_OPTIONS ?= -max_total_time=600
TEST_PROGRAMS := $(FUZZ_SOURCES) $(wildcard tests/targets/*.c tests/targets/*.cpp)
HEADERS := $(wildcard base/*.h symbols/*.h symbols/*/*.h unwind/*.h inspector/*/*.h tests/*/*.h)

JDK_HOME = $(abspath $(dir $(realpath $(shell command -v javac)))..)
JOBS = -j$(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory
PYTEST = WHYMEM=$(abspath $(BUILD)/whymem) $(PYTHON) -B -m pytest -p no:cacheprovider

.PHONY: all demo test run-tests sanitize test-libcs test-jdks fuzz fuzzers lint bench install \
	uninstall clean
all: $(BUILD)/whymem

$(BUILD)/whymem: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES)

$(BUILD)/%.o: %.c | $(BUILD)/checked
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/checked:
	@CC="$(CC) $(CPPFLAGS)" scripts/packages check build
	@mkdir -p $(@D) && touch $@

$(UNIT_TESTS): %: %.o $(filter-out %/main.o,$(OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES) -lcmocka

$(FUZZERS): %: %.o $(filter-out %/main.o,$(OBJECTS))
	$(CC) $(CFLAGS) -fsanitize=fuzzer -pthread -o $@ $^ $(LIBRARIES)

demo:
	@scripts/packages install build demo
	@$(SUBMAKE) -s $(JOBS) all
	@scripts/demo $(BUILD)

test:
	@scripts/packages install build test
	@$(SUBMAKE) $(JOBS) run-tests

run-tests: all $(UNIT_TESTS)
	@set -e; for test in $(UNIT_TESTS); do $$test; done
	$(PYTEST) tests/e2e tests/jvm

sanitize:
	@scripts/packages install build test
	@$(SUBMAKE) $(JOBS) run-tests BUILD=$(BUILD)/sanitize CFLAGS="-O1 -g $(SANITIZERS)"

test-libcs:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	scripts/fetch-libcs build/libcs
	$(PYTEST) tests/libcs

test-jdks:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	JDKS=$$(scripts/fetch-jdks build/jdks $(JDK_RELEASES)) && JDKS=$$JDKS $(PYTEST) tests/jvm

fuzz:
	@scripts/packages install build test fuzz
	@$(SUBMAKE) -s $(JOBS) all
	@$(SUBMAKE) -s $(JOBS) fuzzers BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS="-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link"
	WHYMEM=$(abspath $(BUILD)/whymem) $(PYTHON) -B -m tests.fuzz.run $(BUILD)/fuzz $(FUZZ_OPTIONS)

fuzzers: $(FUZZERS)

lint:
	@scripts/packages install build test lint
	clang-format --dry-run --Werror $(SOURCES) $(UNIT_SOURCES) $(TEST_PROGRAMS) $(HEADERS)
	$(PYTHON) -m flake8 tests
	shellcheck scripts/* .ci/run
	@$(SUBMAKE) -s $(JOBS) all $(addprefix tidy/,$(SOURCES) $(UNIT_SOURCES) $(TEST_PROGRAMS)) \
		BUILD=$(BUILD)/lint WERROR=-Werror

tidy/%.c:
	clang-tidy --quiet $*.c -- -std=gnu11 -D_GNU_SOURCE= -I. -Wno-unknown-attributes \
		-isystem $(JDK_HOME)/include -isystem $(JDK_HOME)/include/linux
tidy/%.cpp:
	clang-tidy --quiet $*.cpp -- -std=gnu++17 -Wno-unknown-attributes

bench:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	WHYMEM=$(abspath $(BUILD)/whymem) $(PYTHON) -B -m tests.bench.run $(BENCHMARKS)

install: all
	install -D -m 755 $(BUILD)/whymem "$(DESTDIR)$(PREFIX)/bin/whymem"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/whymem" README.md LICENSE
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/whymem/docs" docs/*.md

uninstall:
	rm -rf "$(DESTDIR)$(PREFIX)/bin/whymem" "$(DESTDIR)$(PREFIX)/share/doc/whymem"

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(FUZZERS:=.d)
