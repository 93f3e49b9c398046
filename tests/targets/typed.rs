// Each field of Store holds 2 MiB through another kind of container. `store` is a local of main.
// REGISTRY holds 3 MiB, a thread-local 5 MiB, and `drained` is 4 MiB of unused capacity.
#![allow(dead_code)]
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, LinkedList, VecDeque};
use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{mpsc, Arc, Mutex};

struct Blob {
    bytes: Vec<u8>,
}

fn blob() -> Blob {
    Blob { bytes: vec![1; 16384] }
}

trait Shape {
    fn size(&self) -> usize;
}

struct Polygon {
    points: Vec<u64>,
}

impl Shape for Polygon {
    fn size(&self) -> usize {
        self.points.len()
    }
}

enum Message {
    Empty,
    Address(usize),
    Data { payload: Blob },
}

struct Branch {
    left: Option<Box<Branch>>,
    right: Option<Box<Branch>>,
    blob: Option<Blob>,
}

fn branch(depth: u32) -> Option<Box<Branch>> {
    let child = || if depth > 0 { branch(depth - 1) } else { None };
    Some(Box::new(Branch { left: child(), right: child(), blob: (depth == 0).then(blob) }))
}

enum Rope {
    Pair(Box<Rope>, Box<Rope>),
    Leaf(Blob),
}

fn rope(depth: u32) -> Rope {
    let half = || Box::new(rope(depth - 1));
    if depth == 0 { Rope::Leaf(blob()) } else { Rope::Pair(half(), half()) }
}

struct Store {
    branches: Option<Box<Branch>>,
    rope: Rope,
    vector: Vec<Blob>,
    deque: VecDeque<Blob>,
    list: LinkedList<Blob>,
    hash_map: HashMap<String, Blob>,
    tree: BTreeMap<u32, Blob>,
    boxes: Vec<Option<Box<Blob>>>,
    slice: Box<[Blob]>,
    counted: Vec<Rc<RefCell<Blob>>>,
    shared: Arc<Mutex<Vec<Blob>>>,
    shapes: Vec<Box<dyn Shape>>,
    shared_shapes: Vec<Arc<dyn Shape>>,
    messages: Vec<Message>,
    tasks: Vec<Pin<Box<dyn Future<Output = usize>>>>,
    channel: mpsc::Receiver<Blob>,
    banner: String,
}

static REGISTRY: Mutex<Vec<Blob>> = Mutex::new(Vec::new());
thread_local!(static SCRATCH: RefCell<Vec<Blob>> = RefCell::new(Vec::new()));

async fn handle(request: Blob) -> usize {
    std::future::pending::<()>().await;
    request.bytes.len()
}

fn many<T, C: std::iter::FromIterator<T>>(count: u32, make: impl FnMut(u32) -> T) -> C {
    (0..count).map(make).collect()
}

#[inline(never)]
fn fill() -> Store {
    let (sender, channel) = mpsc::channel();
    let mut deque: VecDeque<Blob> = many(128, |_| blob());
    for _ in 0..140 {
        sender.send(blob()).unwrap();
        deque.pop_front();
        deque.push_back(blob());
    }
    channel.iter().take(12).for_each(drop);
    let mut messages: Vec<Message> = many(128, |_| Message::Data { payload: blob() });
    let vector: Vec<Blob> = many(128, |_| blob());
    messages.extend(vector.iter().map(|each| Message::Address(each.bytes.as_ptr() as usize)));
    let polygon = || Polygon { points: vec![1; 2048] };
    Store {
        branches: branch(7),
        rope: rope(7),
        vector,
        deque,
        list: many(128, |_| blob()),
        hash_map: many(128, |i| (i.to_string(), blob())),
        tree: many(128, |i| (i, blob())),
        boxes: many(256, |i| Some(Box::new(blob())).filter(|_| i % 2 == 0)),
        slice: many(128, |_| blob()),
        counted: many(128, |_| Rc::new(RefCell::new(blob()))),
        shared: Arc::new(Mutex::new(many(128, |_| blob()))),
        shapes: many(128, |_| Box::new(polygon()) as Box<dyn Shape>),
        shared_shapes: many(128, |_| Arc::new(polygon()) as Arc<dyn Shape>),
        messages,
        tasks: many(128, |_| Box::pin(handle(blob())) as Pin<Box<dyn Future<Output = usize>>>),
        channel,
        banner: "s".repeat(2 << 20),
    }
}

#[inline(never)]
fn wait(store: &Store, drained: &VecDeque<u64>) {
    println!("{{\"store\": {}, \"drained\": {}}}", store as *const _ as usize, drained as *const _ as usize);
    while std::io::stdin().read_line(&mut String::new()).unwrap() > 0 {}
}

fn main() {
    let store = fill();
    let mut drained: VecDeque<u64> = (1..1 << 19).collect();
    drained.clear();
    *REGISTRY.lock().unwrap() = many(192, |_| blob());
    SCRATCH.with(|scratch| *scratch.borrow_mut() = many(320, |_| blob()));
    wait(&store, &drained);
}
