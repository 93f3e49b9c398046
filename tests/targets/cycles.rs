// Loses 512 cycles of the kind that its argument names. Each cycle has a buffer of 16 KiB.
// With "weak", the objects are forgotten, and only a Weak leads back to each.
#![allow(dead_code)]
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex};

struct Parent {
    children: Vec<Rc<Child>>,
    buffer: Vec<u8>,
}

struct Child {
    parent: Rc<RefCell<Parent>>,
}

struct Peer {
    other: Mutex<Option<Arc<Peer>>>,
    buffer: Vec<u8>,
}

struct Widget {
    on_click: Option<Box<dyn Fn() -> usize>>,
    buffer: Vec<u8>,
}

struct Watcher {
    this: Weak<Watcher>,
    buffer: Vec<u8>,
}

#[inline(never)]
fn lose(kind: &str) {
    let buffer = vec![1; 16384];
    match kind {
        "family" => {
            let parent = Rc::new(RefCell::new(Parent { children: Vec::new(), buffer }));
            for _ in 0..3 {
                let child = Rc::new(Child { parent: parent.clone() });
                parent.borrow_mut().children.push(child);
            }
        }
        "peers" => {
            let first = Arc::new(Peer { other: Mutex::new(None), buffer });
            let second = Peer { other: Mutex::new(Some(first.clone())), buffer: Vec::new() };
            *first.other.lock().unwrap() = Some(Arc::new(second));
        }
        "callback" => {
            let widget = Rc::new(RefCell::new(Widget { on_click: None, buffer }));
            let kept = widget.clone();
            widget.borrow_mut().on_click = Some(Box::new(move || kept.borrow().buffer.len()));
        }
        _ => {
            let watcher = Rc::new_cyclic(|this| Watcher { this: this.clone(), buffer });
            unsafe { std::ptr::read_volatile(&Rc::into_raw(watcher)) };
        }
    }
}

fn main() {
    let kind = std::env::args().nth(1).unwrap();
    (0..512).for_each(|_| lose(&kind));
    println!("ready");
    while std::io::stdin().read_line(&mut String::new()).unwrap() > 0 {}
}
