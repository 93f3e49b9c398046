// Each field of Store holds 2 MiB through another kind of container. `server`, a local of main,
// holds 24 MiB in its clients' outboxes and 8 MiB in its log. g_drained is 4 MiB of unused
// capacity. g_last and g_watchers point at what the server owns. Each line of input makes 256
// cycles of 16 KiB, and each "+" adds 4 MiB to an outbox. The static local `spares` holds 2 MiB.
#include <array>
#include <cstdio>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

struct Blob {
    std::vector<char> bytes = std::vector<char>(16384, 'b');
    int id = 0;
    bool operator<(const Blob &other) const
    {
        return id < other.id;
    }
};

struct Shape {
    virtual ~Shape() = default;
};

struct Named {
    virtual ~Named() = default;
    long name = 0;
};

struct Polygon : Named, Shape {
    std::vector<double> points = std::vector<double>(2048, 1);
};

struct Limits {
    std::string banner;
};

struct Link {
    std::shared_ptr<Link> next;
    Blob blob;
};

struct Store {
    std::vector<Blob> vector;
    std::deque<Blob> deque;
    std::list<Blob> list;
    std::forward_list<Blob> forward_list;
    std::map<std::string, Blob> map;
    std::set<Blob> set;
    std::unordered_map<int, Blob> unordered_map;
    std::vector<std::unique_ptr<Blob>> unique;
    std::list<std::shared_ptr<Blob>> shared;
    std::vector<Blob *> raw;
    std::vector<std::unique_ptr<Shape>> shapes;
    std::vector<std::function<int()>> callbacks;
    std::vector<std::optional<Blob>> optional;
    std::vector<std::variant<long, Blob>> variant;
    std::map<int, std::list<Blob>> nested;
    std::array<Blob, 128> array;
    std::unique_ptr<Blob[]> block;
    Limits limits;
    std::shared_ptr<Link> chain;
};

struct Frame {
    std::vector<char> bytes = std::vector<char>(4096, 'f');
};

struct Client {
    std::deque<Frame> outbox_;
};

struct Server {
    std::vector<std::shared_ptr<Client>> clients_;
    std::vector<std::string> log_;
};

struct Connection {
    std::vector<char> buffer = std::vector<char>(16384, 'c');
    std::function<void()> on_close;
};

Store g_store;
std::vector<long> g_drained;
Client *g_last;
std::vector<std::weak_ptr<Client>> g_watchers;

__attribute__((noinline)) static void fill(Store &store)
{
    static std::vector<Blob> spares(128);
    store.block = std::make_unique<Blob[]>(128);
    store.limits.banner.assign(2 << 20, 's');
    for (int i = 0; i < 128; i++) {
        Blob blob;
        blob.id = i;
        store.vector.push_back(blob);
        store.deque.push_front(blob);
        store.list.push_back(blob);
        store.forward_list.push_front(blob);
        store.map["a key that is not short " + std::to_string(i)] = blob;
        store.set.insert(blob);
        store.unordered_map[i] = blob;
        store.unique.push_back(std::make_unique<Blob>());
        store.shared.push_back(std::make_shared<Blob>());
        store.raw.push_back(new Blob);
        store.shapes.push_back(std::make_unique<Polygon>());
        store.callbacks.emplace_back([kept = blob] { return kept.id; });
        store.optional.emplace_back(blob);
        store.optional.emplace_back();
        store.variant.emplace_back(blob);
        store.variant.emplace_back(reinterpret_cast<long>(store.raw.back()));
        store.chain = std::make_shared<Link>(Link{store.chain, blob});
        store.nested[i % 4].push_back(blob);
    }
}

__attribute__((noinline)) static void serve(Server &server)
{
    for (int i = 0; i < 6; i++) {
        server.clients_.push_back(std::make_shared<Client>());
        server.clients_.back()->outbox_.resize(1100);
        server.clients_.back()->outbox_.erase(server.clients_.back()->outbox_.begin(),
                                              server.clients_.back()->outbox_.begin() + 76);
        g_watchers.push_back(server.clients_.back());
    }
    g_last = server.clients_.back().get();
    server.log_.assign(1024, std::string(8191, 'l'));
}

__attribute__((noinline)) static void connect()
{
    auto connection = std::make_shared<Connection>();
    connection->on_close = [connection] { connection->buffer.clear(); };
}

int main()
{
    Server server;
    fill(g_store);
    serve(server);
    g_drained.assign(1 << 19, 1);
    g_drained.clear();
    printf("{\"client\": %lu}\n", reinterpret_cast<unsigned long>(g_last));
    for (int next = 0; fflush(stdout) == 0 && (next = getchar()) != EOF;) {
        if (next == '+')
            g_last->outbox_.resize(g_last->outbox_.size() + 1024);
        for (int i = 0; next == '\n' && i < 256; i++)
            connect();
        if (next == '\n')
            printf("grown %d\n", 256 * 16384);
    }
}
