// `produce` allocates 8 MiB, through several inlined frames of the standard library.
use std::hint::black_box;

#[inline(never)]
fn produce(queue: &mut Vec<Vec<u8>>) {
    queue.push(vec![1; 8192]);
}

fn main() {
    let mut queue = Vec::new();
    for _ in 0..1024 {
        produce(&mut queue);
    }
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    black_box(&queue);
}
