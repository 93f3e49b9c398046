"""Writes random structures as a C++ program. Each is filled in place, by $BODY for each element."""
from tests.nesting.model import BUFFER, Wrapper, substitute

SEQUENCE = "std::%s<$T>($N).swap($X); for (auto &$E : $X) { $BODY }"
MAP = "for (int i = 0; i < $N; i++) { auto &$E = $X[%s]; $BODY }"
POINTER = "$X = %s; auto &$E = *$X; $BODY"
WRAPPERS = [
    *(Wrapper(f"std::{name}<$T>", SEQUENCE % name, is_collection=True)
      for name in ("vector", "deque", "list", "forward_list")),
    Wrapper("std::map<int, $T>", MAP % "i", is_collection=True),
    Wrapper("std::map<std::string, $T>", MAP % "std::string(40, 'a' + i)", is_collection=True),
    Wrapper("std::unordered_map<long, $T>", MAP % "i", is_collection=True),
    Wrapper("std::unordered_map<std::string, $T>", MAP % "std::to_string(i)", is_collection=True),
    Wrapper("std::array<$T, $N>", MAP % "i", is_collection=True),
    Wrapper("std::unique_ptr<$T[]>", "$X.reset(new $T[$N]()); " + MAP % "i", is_collection=True),
    Wrapper("std::unique_ptr<$T>", POINTER % "std::make_unique<$T>()"),
    Wrapper("std::shared_ptr<$T>", POINTER % "std::make_shared<$T>()" + " g_weak.push_back($X);"),
    Wrapper("std::shared_ptr<$T>", POINTER % "std::shared_ptr<$T>(new $T())"),
    Wrapper("Pointer<$T>", POINTER % "new $T()", is_raw=True),
    Wrapper("std::optional<$T>", "auto &$E = $X.emplace(); $BODY"),
    Wrapper("std::variant<long, $T, std::string>", "auto &$E = $X.emplace<1>(); $BODY"),
    Wrapper("std::pair<int, $T>", "auto &$E = $X.second; $BODY"),
    Wrapper("std::tuple<char, $T, long>", "auto &$E = std::get<1>($X); $BODY"),
    Wrapper("std::unique_ptr<Base>", "auto &$E = *new $T(); $X.reset(&$E); $BODY",
            is_innermost=True),
]
PADDING = ["int", "char", "double", "std::string", "std::vector<int>", "void *", "std::mutex *",
           "std::array<long, 40>", "std::map<int, int>"]
HEAD = """
#include <array>
#include <cstdio>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

template <class T> using Pointer = T *;
struct Base { virtual ~Base() = default; };

// The decoys point at what the structures own.
void *A_WORDS[1 << 14];
size_t g_count;
std::vector<std::weak_ptr<void>> g_weak;
std::vector<std::string_view> A_VIEWS;
std::vector<unsigned long> A_NUMBERS, g_disguised;

// Among raw pointers, any word of a global comes before a thread's. Such words are disguised.
__attribute__((noinline)) void note(void *address, bool only_for_stack)
{
    g_disguised.push_back(~(unsigned long)address);
    if (only_for_stack)
        return;
    A_WORDS[g_count++] = address;
    A_NUMBERS.push_back((unsigned long)address);
}

__attribute__((noinline)) void wait_for_input()
{
    void *volatile stale[1 << 14];
    for (size_t i = 0; i < g_disguised.size(); i++)
        stale[i] = (void *)~g_disguised[i];
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}
"""


def wrappers_of(library):
    return WRAPPERS


def is_wrapped(structure):
    return False


def write_note(structure, address):
    return f"note({address}, {int(structure.has_raw_pointers and structure.root != 'global')});"


def write_fill(structure, level, inner):
    code = f"fill(e{len(level.wrappers)});"
    for depth, (wrapper, count) in reversed(list(enumerate(level.wrappers))):
        code = substitute(wrapper.fill, T=inner, N=count, X=f"e{depth}", E=f"e{depth + 1}",
                          BODY=write_note(structure, f"&e{depth + 1}") + code)
        inner = substitute(wrapper.type, T=inner, N=count)
    return f"auto &e0 = object.{level.field}; {code}"


def write_type(structure, name, fields, has_base, fill):
    """A raw pointer from a global is as good as one from a field, so it is no decoy for that."""
    members = " ".join(f"{type} {field}{{}};" for field, type in fields)
    decoys = "" if structure.has_raw_pointers else (
        f"A_RAW_{name}.push_back(&object);"
        f"A_CLEARED_{name}.push_back(&object); A_CLEARED_{name}.clear();")
    return f"""
struct {name} {": Base" if has_base else ""} {{ {members} }};
std::vector<{name} *> A_RAW_{name}, A_CLEARED_{name};
__attribute__((noinline)) void fill({name} &object)
{{
    {decoys}
    {fill}
}}"""


def write_structure(structure):
    derived = {inner for level, inner in structure.links()
               if any(wrapper.is_innermost for wrapper, _ in level.wrappers)}
    yield write_type(structure, structure.leaf, [("bytes", "std::vector<char>")],
                     structure.leaf in derived,
                     f"object.bytes.assign({BUFFER}, 'b');"
                     f"{write_note(structure, 'object.bytes.data()')}"
                     f"A_VIEWS.emplace_back(object.bytes.data(), {BUFFER});")
    for level, inner in reversed(list(structure.links())):
        yield write_type(structure, level.name, level.fields(inner), level.name in derived,
                         write_fill(structure, level, inner))
    if structure.root != "local":
        yield (f"{'thread_local' if structure.root == 'thread-local' else ''} "
               f"{structure.levels[0].name} {structure.variable};")


def write_program(structures):
    return "\n".join([
        HEAD, *(part for each in structures for part in write_structure(each)), "int main() {",
        *(f"{each.levels[0].name} {each.variable};" for each in structures if each.root == "local"),
        *(f"fill({each.variable});" for each in structures), "wait_for_input(); }\n"])
