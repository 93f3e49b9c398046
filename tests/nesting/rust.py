"""Writes random structures as a Rust program. Each is built from $BODY, which makes an element.
Once it is in its place, a visit of each element sets the decoys."""
from tests.compilers import rust_version
from tests.nesting.model import BUFFER, Wrapper, substitute

SEQUENCE = "(0..$N).map(|_| $BODY).collect()", "for $E in $X.iter() { $BODY }"
MAP = "(0..$N).map(|i: u32| (i%s, $BODY)).collect()"
VALUES = "for $E in $X.values() { $BODY }"
POINTER = "let $E = &**$X; $BODY"
WRAPPERS = [
    *(Wrapper(type, *SEQUENCE, is_collection=True)
      for type in ("Vec<$T>", "VecDeque<$T>", "LinkedList<$T>", "Box<[$T]>", "Rc<[$T]>")),
    Wrapper("HashMap<u32, $T>", MAP % "", VALUES, is_collection=True),
    Wrapper("HashMap<String, $T>", MAP % ".to_string()", VALUES, is_collection=True),
    Wrapper("BTreeMap<u32, $T>", MAP % "", VALUES, is_collection=True),
    Wrapper("[$T; $N]", "[(); $N].map(|_| $BODY)", SEQUENCE[1], is_collection=True),
    Wrapper("mpsc::Receiver<$T>", "channel($N, || $BODY)", is_collection=True),
    Wrapper("Box<$T>", "Box::new($BODY)", POINTER),
    Wrapper("Pin<Box<$T>>", "Box::pin($BODY)", POINTER),
    Wrapper("Rc<$T>", "Rc::new($BODY)", "keep(Rc::downgrade($X)); " + POINTER),
    Wrapper("Arc<$T>", "Arc::new($BODY)", "keep(Arc::downgrade($X)); " + POINTER),
    Wrapper("Mutex<$T>", "Mutex::new($BODY)", "let $E = &*$X.lock().unwrap(); $BODY"),
    Wrapper("RwLock<$T>", "RwLock::new($BODY)", "let $E = &*$X.read().unwrap(); $BODY"),
    Wrapper("RefCell<$T>", "RefCell::new($BODY)", "let $E = &*$X.borrow(); $BODY"),
    Wrapper("Option<$T>", "Some($BODY)", "if let Some($E) = $X { $BODY }"),
    Wrapper("Result<$T, String>", "Ok($BODY)", "if let Ok($E) = $X { $BODY }"),
    Wrapper("(u8, $T)", "(1, $BODY)", "let $E = &$X.1; $BODY"),
    Wrapper("Box<dyn Spy>", "Box::new($BODY) as Box<dyn Spy>", POINTER, is_innermost=True),
    Wrapper("Arc<dyn Spy>", "Arc::new($BODY) as Arc<dyn Spy>", POINTER, is_innermost=True),
]
WRAPPERS_SINCE_1_80 = [
    Wrapper("OnceLock<$T>", "OnceLock::from($BODY)", "if let Some($E) = $X.get() { $BODY }"),
    Wrapper("LazyLock<$T>", "{ let it: LazyLock<_> = LazyLock::new(|| $BODY); &*it; it }", POINTER),
    Wrapper("mpsc::Receiver<$T>", "bounded_channel($N, || $BODY)", is_collection=True),
]
PADDING = ["u8", "u32", "f64", "String", "Vec<u32>", "Option<Box<u64>>", "[u64; 32]",
           "BTreeMap<u8, u8>"]
HEAD = """
#![allow(warnings)]
use std::cell::RefCell;
use std::collections::*;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::*;

trait Spy { fn spy(&self); }

// The decoys point at what the structures own.
static mut A_WORDS: Vec<usize> = Vec::new();
static mut A_WEAK: Vec<Box<dyn std::any::Any>> = Vec::new();
static mut A_SLICES: Vec<&'static [u8]> = Vec::new();

#[inline(never)]
fn note(address: usize) { unsafe { A_WORDS.push(address) } }

fn keep<T: 'static>(weak: T) { unsafe { A_WEAK.push(Box::new(weak)) } }

fn channel<T>(count: u32, make: impl Fn() -> T) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    (0..count).for_each(|_| drop(sender.send(make())));
    receiver
}

fn bounded_channel<T>(count: u32, make: impl Fn() -> T) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::sync_channel(8);
    (0..count).for_each(|_| drop(sender.send(make())));
    receiver
}

#[inline(never)]
fn wait_for_input() {
    let mut stale = [0usize; 1 << 14];
    for (slot, word) in stale.iter_mut().zip(unsafe { &A_WORDS }) {
        unsafe { std::ptr::write_volatile(slot, *word) }
    }
    println!("ready");
    while std::io::stdin().read_line(&mut String::new()).unwrap() > 0 {}
}
"""


def wrappers_of(compiler):
    return WRAPPERS + (WRAPPERS_SINCE_1_80 if rust_version(compiler) >= (1, 80) else [])


def is_wrapped(structure):
    return structure.root != "local"


def write_type(name, fields, values, visit):
    members = ", ".join(f"{field}: {type}" for field, type in fields)
    values = ", ".join(f"{field}: {values.get(field, 'Default::default()')}" for field, _ in fields)
    return f"""
struct {name} {{ {members} }}
static mut A_RAW_{name}: Vec<*const {name}> = Vec::new();
static mut A_BORROWED_{name}: Option<&'static {name}> = None;
#[inline(never)]
fn make_{name}() -> {name} {{ {name} {{ {values} }} }}
impl Spy for {name} {{
    #[inline(never)]
    fn spy(&self) {{
        unsafe {{ A_RAW_{name}.push(self); A_BORROWED_{name} = Some(&*(self as *const _)); }}
        note(self as *const _ as usize);
        {visit}
    }}
}}"""


def write_structure(structure):
    yield write_type(structure.leaf, [("bytes", "Vec<u8>")], {"bytes": f"vec![1; {BUFFER}]"},
                     "note(self.bytes.as_ptr() as usize);"
                     "unsafe { A_SLICES.push(&*(&self.bytes[..] as *const _)) }")
    for level, inner in structure.links():
        value, visit = f"make_{inner}()", f"e{len(level.wrappers)}.spy();"
        for depth, (wrapper, count) in reversed(list(enumerate(level.wrappers))):
            value = substitute(wrapper.fill, N=count, BODY=value)
            visit = substitute(wrapper.visit, X=f"e{depth}", E=f"e{depth + 1}", BODY=visit)
        yield write_type(level.name, level.fields(inner), {level.field: value},
                         f"let e0 = &self.{level.field}; {visit}")
    variable, type = structure.variable, structure.levels[0].name
    if structure.root == "global":
        yield f"static mut {variable}: Option<{type}> = None;"
    elif structure.root == "thread-local":
        yield f"thread_local!(static {variable}: RefCell<{type}> = RefCell::new(make_{type}()));"


def write_program(structures):
    starts = {"global": "unsafe { $V = Some(make_$T()); $V.as_ref().unwrap().spy() }",
              "thread-local": "$V.with(|each| each.borrow().spy());",
              "local": "let $V = make_$T(); $V.spy();"}
    return "\n".join([
        HEAD, *(part for each in structures for part in write_structure(each)), "fn main() {",
        *(substitute(starts[each.root], V=each.variable, T=each.levels[0].name)
          for each in structures), "wait_for_input(); }\n"])
