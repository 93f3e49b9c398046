# make            build/whymem; installs nothing
# make demo       install what is missing, start a leaking program, and ask why
# make test       install what is missing, and run the tests
# make install, static, deb, dist:
#                 see docs/install.md. With ARCH=aarch64, static and deb build for arm64
# make test-all, lint, bench, soak, sanitize, test-races, test-libcs, test-jdks, test-kernels,
#      test-arm64, test-reports, test-packaging, test-servers, fuzz, clean:
#                 see docs/development.md

THIS_ARCH := $(shell uname -m)
ARCH := $(THIS_ARCH)
override ARCH := $(subst arm64,aarch64,$(subst amd64,x86_64,$(ARCH)))
OTHER_ARCH = $(filter-out $(ARCH),x86_64 aarch64)
ifneq ($(words $(OTHER_ARCH)),1)
$(error whymem runs on x86_64 and aarch64, but not on $(ARCH))
else ifeq ($(ARCH),$(THIS_ARCH))
# The build for this machine can be a step of one for arm64, and must not inherit its tools.
CROSS =
BUILD ?= build
NATIVE_BUILD = $(BUILD)
STATIC = $(BUILD)/static/whymem
else ifeq ($(ARCH),aarch64)
CROSS = aarch64-linux-gnu-
BUILD ?= build/aarch64
NATIVE_BUILD = build
STATIC = $(BUILD:%/aarch64=%)/static-aarch64/whymem
SYSROOT = $(CURDIR)/build/packages/arm64/root
# The compiler has a C library of its own, which gets no security updates.
SYSROOT_FLAGS = --sysroot="$(SYSROOT)" -B"$(SYSROOT)/usr/lib/aarch64-linux-gnu"
CC = $(CROSS)gcc
unexport CC
else
$(error A build for $(ARCH) needs a machine of that kind)
endif

PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
WERROR ?=

# Every x86-64 processor since 2008 has popcnt, and the block index leans on it.
CFLAGS_x86_64 = -mpopcnt
# With these, the same snapshot gives the same answers on both processors.
CFLAGS_aarch64 = -fsigned-char -ffp-contract=off
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -I. $(SYSROOT_FLAGS) -Wall -Wextra -Wshadow -Wvla \
	-Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
LIBRARIES = -lreadline -lunwind-ptrace -lunwind-generic -lunwind -ldw -lelf -liberty -ljansson \
	-larchive -ldeflate -lzstd -lz -lresolv -lm
# With what those need in turn. libiberty comes first, as readline has an xmalloc too.
STATIC_LIBRARIES = -liberty $(LIBRARIES) -ltinfo -llzma -lbz2 -llz4
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# What reads a snapshot is built for every processor. What runs or traces code is built for ARCH alone.
SOURCES := $(wildcard base/*.c symbols/*.c symbols/*/*.c unwind/*.c) \
	inspector/target/registers_$(OTHER_ARCH).c \
	$(filter-out %_$(OTHER_ARCH).c,$(shell find inspector -name '*.c' | sort))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
# The recorder runs inside other programs, so it takes none of the user's flags. It names no library
# and no symbol version, and so loads on any glibc or musl. Its hooks rely on tail calls and frame pointers.
RECORDER_SOURCES := $(filter-out %_$(OTHER_ARCH).c,$(wildcard recorder/*.c recorder/*/*.c))
RECORDER_SHARED := $(wildcard symbols/hotspot/*.c symbols/cpython/*.c unwind/hotspot_*.c)
RECORDER_FLAGS = -O2 -flto -flto-partition=one -fPIC -fvisibility=hidden -mgeneral-regs-only -fno-omit-frame-pointer \
	-fasynchronous-unwind-tables -fno-stack-protector -U_FORTIFY_SOURCE -fno-plt -fno-strict-aliasing \
	-nostdlib $(RECORDER_FLAGS_$(ARCH))
# Its functions get landing pads, but sign no return address. Outline atomics would need libgcc.
RECORDER_FLAGS_aarch64 = -mbranch-protection=bti -mno-outline-atomics
RECORDER_LDFLAGS = -shared -s -Wl,-z,now,-z,relro,-z,nodelete,-z,initfirst,--build-id \
	$(RECORDER_LDFLAGS_$(ARCH))
RECORDER_LDFLAGS_aarch64 = -Wl,-z,max-page-size=65536
RECORDER_CC ?= $(CROSS)gcc
OBJCOPY ?= $(CROSS)objcopy
RECORDER = $(BUILD)/libwhymem.so
PACKAGING_SOURCES := $(wildcard packaging/*.c)
GENERATED := $(addprefix $(NATIVE_BUILD)/,whymem.1 whymem.bash whymem.zsh)
UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
FUZZERS := $(FUZZ_SOURCES:%.c=$(BUILD)/%)
JDK_RELEASES ?= 8 11 17 21 25
# QUICK=1 gives the short form of each check, as CI runs it.
QUICK ?=
SOAK ?= $(if $(QUICK),50,1000)
RECORD_SECONDS ?= $(if $(QUICK),1,60)
FUZZ_OPTIONS ?= $(if $(QUICK),-seed=1 -runs=1000,-max_total_time=600)
# How far the analyzer follows each function. The default is 225000.
TIDY_FLAGS = $(if $(QUICK),-Xclang -analyzer-config -Xclang max-nodes=20000)
LINT_BUILD ?= $(BUILD)/lint
TEST_PROGRAMS := $(FUZZ_SOURCES) $(wildcard tests/races/*.c tests/targets/*.c tests/targets/*.cpp)
ALL_SOURCES := $(SOURCES) $(RECORDER_SOURCES) $(PACKAGING_SOURCES) $(UNIT_SOURCES) $(TEST_PROGRAMS)
# These are compiled only for arm64, or have code that is.
ARM64_SOURCES := $(wildcard recorder/*_aarch64.c recorder/*/*_aarch64.c) recorder/sites.c \
	recorder/patch.c $(wildcard inspector/*/*/*_aarch64.c tests/targets/arm64/*.c)
HEADERS := $(wildcard base/*.h symbols/*.h symbols/*/*.h unwind/*.h recorder/*.h recorder/*/*.h \
	tests/*/*.h) $(shell find inspector -name '*.h')

JDK_HOME = $(abspath $(dir $(realpath $(shell command -v javac)))..)
LINK = $(CC) $(SYSROOT_FLAGS) $(CFLAGS) $(LDFLAGS) -pthread
JOBS = -j$(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory
# Tests spend half of their time waiting for their targets.
WORKERS ?= $(shell echo $$(($$(nproc) > 4 ? 8 : 2 * $$(nproc))))
PYTEST = WHYMEM=$(abspath $(BUILD)/whymem) QUICK=$(QUICK) $(PYTHON) -B -m pytest -q \
	--numprocesses $(WORKERS) --dist loadgroup

.PHONY: all native demo test test-all run-tests sanitize test-races test-libcs test-jdks test-kernels \
	test-arm64 test-reports test-packaging test-servers fuzz fuzzers lint soak bench static deb dist \
	install uninstall clean
.DELETE_ON_ERROR:
all: $(BUILD)/whymem $(GENERATED)

$(BUILD)/whymem: $(OBJECTS)
	$(LINK) -o $@ $^ $(LIBRARIES)

$(STATIC): $(OBJECTS) $(BUILD)/packaging/static.o
	@mkdir -p $(@D)
	$(LINK) -static -s -Wl,--wrap=dlopen,--wrap=setlocale -o $@ $^ $(STATIC_LIBRARIES)

$(BUILD)/packaging/generate: $(BUILD)/packaging/generate.o $(filter-out %/main.o,$(OBJECTS))
	$(LINK) -o $@ $^ $(LIBRARIES)

ifdef CROSS
# The manual comes from a whymem that can run here.
$(GENERATED): native ;
native:
	@$(SUBMAKE) all ARCH=$(THIS_ARCH) BUILD=$(NATIVE_BUILD)
else
$(GENERATED): $(BUILD)/%: packaging/% $(BUILD)/packaging/generate $(BUILD)/whymem
	$(BUILD)/packaging/generate "$$($(BUILD)/whymem --version)" <$< >$@
endif

RECORDER_COMMON := $(filter-out %_$(OTHER_ARCH).c,$(wildcard recorder/*.[ch])) $(RECORDER_SHARED) \
	$(wildcard symbols/hotspot/*.h symbols/cpython/*.h) base/memory.h base/signature_aarch64.h unwind/hotspot.h
RECORDER_COMPILE = $(RECORDER_CC) $(PROJECT_CFLAGS) $(RECORDER_FLAGS)

$(RECORDER): $(RECORDER_COMMON) $(wildcard recorder/glibc/*) $(BUILD)/recorder_musl.o
	$(RECORDER_COMPILE) $(RECORDER_LDFLAGS) -o $@ $(filter %.c %.o,$^)

# The library holds its code twice; see recorder/libc.h. This copy keeps its names to itself.
$(BUILD)/recorder_musl.o: $(RECORDER_COMMON) $(wildcard unwind/instruction_$(ARCH).*) \
		$(filter-out %_$(OTHER_ARCH).c,$(wildcard recorder/musl/*)) | $(BUILD)/checked
	$(RECORDER_COMPILE) -DFOR_MUSL -fno-lto -r -o $@ $(filter %.c,$^)
	$(OBJCOPY) --localize-hidden $@

$(BUILD)/inspector/target/recorder_image.o: $(RECORDER)
$(BUILD)/inspector/target/recorder_image.o: PROJECT_CFLAGS += -DRECORDER_PATH='"$(RECORDER)"'

# The HTML report's sources are embedded by the assembler, which leaves no trace of them for make.
$(BUILD)/inspector/report/page.o: $(wildcard inspector/report/page/*)

$(BUILD)/%.o: %.c | $(BUILD)/checked
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -pthread $(CFLAGS_$(ARCH)) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/checked:
ifdef CROSS
	@scripts/packages install cross
	@scripts/sysroot >/dev/null
else
	@CC="$(CC) $(CPPFLAGS)" scripts/packages check build
endif
	@mkdir -p $(@D) && touch $@

$(UNIT_TESTS): %: %.o $(filter-out %/main.o,$(OBJECTS))
	$(LINK) -o $@ $^ $(LIBRARIES) -lcmocka

$(FUZZERS): %: %.o $(filter-out %/main.o,$(OBJECTS))
	$(CC) $(CFLAGS) -fsanitize=fuzzer -pthread -o $@ $^ $(LIBRARIES)

demo:
	@scripts/packages install build demo
	@$(SUBMAKE) -s $(JOBS) all
	@scripts/demo $(BUILD)

test:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) run-tests QUICK=1

test-all:
	@set -e; for goal in lint run-tests sanitize test-races test-libcs test-jdks test-kernels \
		test-arm64 test-reports test-packaging test-servers soak fuzz; do \
		echo "make $$goal"; $(SUBMAKE) $$goal; done

run-tests: all $(UNIT_TESTS)
	@set -e; for test in $(UNIT_TESTS); do $$test; done
	$(PYTEST) $(SELECTION) tests/jvm tests/record tests/e2e tests/allocators tests/python tests/node \
	    tests/go

sanitize:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) run-tests BUILD=$(BUILD)/sanitize CFLAGS="-O1 -g $(SANITIZERS)" \
		$(if $(QUICK),SELECTION="-m 'not repeats'")

# Without the sanitizer's calls at each return, the hooks keep their tail calls.
RACES_COMPILE = $(RECORDER_CC) $(PROJECT_CFLAGS) -O2 -g -fPIC -fno-omit-frame-pointer -pthread \
	-fno-strict-aliasing -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -Wno-tsan

$(BUILD)/races/threads: $(RECORDER_COMMON) $(wildcard recorder/glibc/* tests/races/*.[ch])
	@mkdir -p $(@D)
	$(RACES_COMPILE) -shared -Wl,-Bsymbolic -o $(@D)/libunpatched.so $(filter-out recorder/patch.c \
		recorder/system_$(ARCH).c tests/races/threads.c,$(filter %.c,$^))
	$(RACES_COMPILE) -o $@ tests/races/threads.c -L$(@D) -lunpatched -Wl,-rpath,'$$ORIGIN'

test-races:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(BUILD)/races/threads
	$(BUILD)/races/threads
	@$(SUBMAKE) -s $(JOBS) $(BUILD)/races/whymem BUILD=$(BUILD)/races CFLAGS="-O1 -g1 -w -fsanitize=thread"
	$(subst $(BUILD)/whymem,$(BUILD)/races/whymem,$(PYTEST)) tests/races

test-libcs:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	scripts/fetch-libcs build/libcs
	$(PYTEST) tests/libcs

test-jdks:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	JDKS=$$(scripts/fetch-jdks build/jdks $(JDK_RELEASES)) && \
		JDKS=$$JDKS $(PYTEST) -m 'not any_jdk' tests/jvm

test-kernels:
	@scripts/packages install build test kernels
	@$(SUBMAKE) -s $(JOBS) all
	$(PYTEST) tests/kernels

test-arm64:
	@scripts/packages install build test cross arm64 $(if $(QUICK),,kernel_build)
	@$(SUBMAKE) -s $(JOBS) all
	@$(SUBMAKE) static ARCH=aarch64 BUILD=$(BUILD)/aarch64 >/dev/null
	WHYMEM_ARM64=$(abspath $(BUILD)/static-aarch64/whymem) $(PYTEST) tests/arm64

test-reports:
	@scripts/packages install build test reports
	@$(SUBMAKE) -s $(JOBS) all
	scripts/fetch-geckodriver build/geckodriver
	$(PYTEST) tests/reports

test-packaging:
	@scripts/packages install build test static deb packaging
	@$(SUBMAKE) -s $(JOBS) all $(STATIC)
	scripts/fetch-libcs build/libcs
	scripts/fetch-jdks build/jdks 8 >/dev/null
	$(PYTEST) tests/packaging

test-servers:
	@scripts/packages install build test servers
	@$(SUBMAKE) -s $(JOBS) all
	RECORD_SECONDS=$(RECORD_SECONDS) $(PYTEST) tests/servers

fuzz:
	@scripts/packages install build test fuzz
	@$(SUBMAKE) -s $(JOBS) all
	@$(SUBMAKE) -s $(JOBS) fuzzers BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS="-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link"
	WHYMEM=$(abspath $(BUILD)/whymem) $(PYTHON) -B -m tests.fuzz.run $(BUILD)/fuzz $(FUZZ_OPTIONS)

fuzzers: $(FUZZERS)

lint:
	@scripts/packages install build test lint cross
	@clang-format --dry-run --Werror $(sort $(ALL_SOURCES) $(ARM64_SOURCES)) $(HEADERS)
	scripts/check-includes
	$(PYTHON) -m flake8 tests
	NODE_PATH=/usr/share/nodejs eslint -f unix --ext .js,.mjs inspector/report/page tests/targets/node
	@! gofmt -d tests/targets/go 2>&1 | grep .
	shellcheck scripts/* .ci/run packaging/make-* packaging/whymem.bash
	@$(SUBMAKE) -s $(JOBS) all $(addprefix tidy/,$(ALL_SOURCES)) BUILD=$(LINT_BUILD) WERROR=-Werror
	@$(SUBMAKE) -s $(JOBS) $(LINT_BUILD)/aarch64/whymem $(addprefix tidy/,$(ARM64_SOURCES)) \
		ARCH=aarch64 BUILD=$(LINT_BUILD)/aarch64 WERROR=-Werror

tidy/recorder/musl/%.c: TIDY_FLAGS += -DFOR_MUSL
tidy/%.c: $(if $(CROSS),$(BUILD)/checked)
	clang-tidy --quiet $*.c -- -std=gnu11 -D_GNU_SOURCE= -I. -Wno-unknown-attributes -DRECORDER_PATH='""' \
		$(TIDY_FLAGS) -fno-caret-diagnostics --target=$(ARCH)-linux-gnu $(SYSROOT_FLAGS) \
		-isystem $(JDK_HOME)/include -isystem $(JDK_HOME)/include/linux
tidy/%.cpp:
	clang-tidy --quiet $*.cpp -- -fno-caret-diagnostics -std=gnu++17 -Wno-unknown-attributes

soak:
	@scripts/packages install build test
	@$(SUBMAKE) -s $(JOBS) all
	SOAK=$(SOAK) $(PYTEST) tests/soak

bench:
	@scripts/packages install build test servers bench
	@$(SUBMAKE) -s $(JOBS) all
	WHYMEM=$(abspath $(BUILD)/whymem) $(PYTHON) -B -m tests.bench.run $(BENCHMARKS)

static:
	@scripts/packages install $(if $(CROSS),cross,build static)
	@$(SUBMAKE) -s $(JOBS) $(STATIC)
	@echo $(STATIC)

deb:
	@scripts/packages install build deb
	@$(SUBMAKE) -s $(JOBS) all
	@MAKE="$(SUBMAKE)" CROSS=$(CROSS) SYSROOT="$(SYSROOT)" packaging/make-deb $(BUILD) $(NATIVE_BUILD)

dist:
	$(if $(CROSS),$(error Run make dist on an arm64 machine. make static and make deb work here))
	@scripts/packages install build static
	@$(SUBMAKE) -s $(JOBS) all $(STATIC)
	@MAKE="$(SUBMAKE)" CC="$(CC)" packaging/make-dist $(BUILD) $(STATIC_LIBRARIES)

PLACE = $(DESTDIR)$(PREFIX)
BASH_COMPLETION = share/bash-completion/completions/whymem
ZSH_COMPLETION ?= share/zsh/site-functions/_whymem

install: all
	install -D -m 755 $(BUILD)/whymem "$(PLACE)/bin/whymem"
	install -D -m 644 -t "$(PLACE)/lib/whymem" $(RECORDER)
	install -D -m 644 -t "$(PLACE)/share/man/man1" $(NATIVE_BUILD)/whymem.1
	install -D -m 644 $(NATIVE_BUILD)/whymem.bash "$(PLACE)/$(BASH_COMPLETION)"
	install -D -m 644 $(NATIVE_BUILD)/whymem.zsh "$(PLACE)/$(ZSH_COMPLETION)"
	install -D -m 644 -t "$(PLACE)/share/doc/whymem" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(PLACE)/share/doc/whymem/docs" $(wildcard docs/*.*)

uninstall:
	rm -rf $(foreach path,bin/whymem lib/whymem share/man/man1/whymem.1 $(BASH_COMPLETION) \
		$(ZSH_COMPLETION) share/doc/whymem,"$(PLACE)/$(path)")

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(FUZZERS:=.d) $(PACKAGING_SOURCES:%.c=$(BUILD)/%.d)
