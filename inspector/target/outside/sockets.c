/* The memory of the sockets' queues, from sock_diag, as `ss -m` has it. No socket is touched. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "inspector/target/outside/parts.h"

/* One object for each sender has the device 0. Other queues have these. */
enum { UNKNOWN_SENDERS = 1, UNACCEPTED };

struct unix_socket {
    uint32_t inode, peer, sent_bytes, received_bytes;
    const char *name; /* NULL if it has none */
};

struct survey {
    struct outside_reader *reader;
    int netlink;
    struct map found; /* the process's sockets that were reported */
    VECTOR(struct unix_socket) unix_sockets;
    struct names unix_names;
    struct map listeners; /* from a TCP port to its descriptor, or to NOT_OURS */
    bool is_tcp;
};

enum { NOT_OURS = INT32_MAX };

/* The descriptor of the socket that was just reported, or NO_DESCRIPTOR if it is another's. */
static int claim(struct survey *survey, uint64_t inode)
{
    uint32_t descriptor = map_get(&survey->reader->sockets, inode);
    if (descriptor == MAP_ABSENT)
        return NO_DESCRIPTOR;
    map_put(&survey->found, inode, 0);
    return (int)descriptor;
}

/* Copies up to SIZE bytes of the attribute that follows a header of HEADER_SIZE. */
static size_t read_attribute(const struct nlmsghdr *message, size_t header_size, unsigned type,
                             void *out, size_t size)
{
    int left = (int)message->nlmsg_len - (int)NLMSG_SPACE(header_size);
    for (const struct rtattr *at = (const void *)((const char *)message + NLMSG_SPACE(header_size));
         RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == type) {
            size = MIN(size, RTA_PAYLOAD(at));
            memcpy(out, RTA_DATA(at), size);
            return size;
        }
    return 0;
}

/* Returns whether the kernel listed them all. */
static bool dump(struct survey *survey, const void *request, size_t size,
                 void (*take)(struct survey *, const struct nlmsghdr *))
{
    enum { CAPACITY = 32 << 10 };
    AUTO_FREE struct nlmsghdr *buffer = xcalloc(1, CAPACITY);
    *buffer = (struct nlmsghdr){NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY,
                                .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    memcpy(NLMSG_DATA(buffer), request, size);
    if (survey->netlink < 0 || send(survey->netlink, buffer, buffer->nlmsg_len, 0) < 0)
        return false;
    for (ssize_t left; (left = TEMP_FAILURE_RETRY(recv(survey->netlink, buffer, CAPACITY, 0))) > 0;)
        for (struct nlmsghdr *message = buffer; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
                return *(const int *)NLMSG_DATA(message) == 0;
            take(survey, message);
        }
    return false;
}

static void take_unix(struct survey *survey, const struct nlmsghdr *message)
{
    const struct unix_diag_msg *header = NLMSG_DATA(message);
    struct unix_socket socket = {.inode = header->udiag_ino};
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    char name[128] = "";
    read_attribute(message, sizeof *header, UNIX_DIAG_PEER, &socket.peer, sizeof socket.peer);
    read_attribute(message, sizeof *header, UNIX_DIAG_MEMINFO, memory, sizeof memory);
    /* For a listener, this would be a number of connections. */
    if (header->udiag_state != TCP_LISTEN)
        read_attribute(message, sizeof *header, UNIX_DIAG_RQLEN, &socket.received_bytes,
                       sizeof socket.received_bytes);
    if (read_attribute(message, sizeof *header, UNIX_DIAG_NAME, name, sizeof name - 1) && !*name)
        *name = '@';
    socket.sent_bytes = memory[SK_MEMINFO_WMEM_ALLOC];
    if (claim(survey, socket.inode) == NO_DESCRIPTOR &&
        map_get(&survey->reader->sockets, socket.peer) == MAP_ABSENT)
        return;
    socket.name = *name ? names_keep(&survey->unix_names, name) : NULL;
    VECTOR_PUSH(&survey->unix_sockets, socket);
}

static void add_unix_queue(struct survey *survey, struct outside_object queue, const char *path)
{
    AUTO_FREE char *name = path ? concat("Unix socket ", path, NULL) : NULL;
    queue.name = name ? name : "unnamed Unix sockets";
    outside_add(survey->reader->out, queue);
}

/* The kernel charges a message to its sender until it is read, wherever it waits. */
static void add_unix_queues(struct survey *survey)
{
    struct map indexes = {0}, explained = {0};
    for (uint32_t i = 0; i < survey->unix_sockets.count; i++)
        map_put(&indexes, survey->unix_sockets.items[i].inode, i);
    VECTOR_EACH (sender, &survey->unix_sockets) {
        uint32_t index = sender->peer ? map_get(&indexes, sender->peer) : MAP_ABSENT;
        const struct unix_socket *peer =
            index == MAP_ABSENT ? NULL : &survey->unix_sockets.items[index];
        int reading = claim(survey, sender->peer);
        if (!sender->sent_bytes)
            continue;
        map_put(&explained, sender->peer, 0);
        add_unix_queue(
            survey,
            (struct outside_object){
                OUTSIDE_SOCKET, .inode = sender->inode, .bytes = sender->sent_bytes,
                .descriptor = reading != NO_DESCRIPTOR ? reading : claim(survey, sender->inode),
                .is_unsent = reading == NO_DESCRIPTOR},
            peer && peer->name ? peer->name : sender->name);
    }
    /* The sender has closed its end, is not connected, or is in another namespace. */
    VECTOR_EACH (socket, &survey->unix_sockets) {
        int descriptor = claim(survey, socket->inode);
        if (socket->received_bytes && descriptor != NO_DESCRIPTOR &&
            map_get(&explained, socket->inode) == MAP_ABSENT)
            add_unix_queue(survey,
                           (struct outside_object){OUTSIDE_SOCKET, UNKNOWN_SENDERS, socket->inode,
                                                   .bytes = socket->received_bytes,
                                                   .descriptor = descriptor},
                           socket->name);
    }
    map_deinit(&indexes);
    map_deinit(&explained);
}

static char *name_internet(const struct survey *survey, const struct inet_diag_msg *socket)
{
    const char *protocol = survey->is_tcp ? "TCP" : "UDP";
    unsigned port = ntohs(socket->id.idiag_sport);
    if (!socket->id.idiag_dport ||
        (survey->is_tcp && map_get(&survey->listeners, port) != MAP_ABSENT))
        return format_text("%s port %u", protocol, port);
    char peer[INET6_ADDRSTRLEN] = "";
    bool is_long = socket->idiag_family == AF_INET6;
    inet_ntop(socket->idiag_family, socket->id.idiag_dst, peer, sizeof peer);
    return format_text("%s peer %s%s%s:%u", protocol, is_long ? "[" : "", peer, is_long ? "]" : "",
                       ntohs(socket->id.idiag_dport));
}

/* The kernel lists the listeners first. A connection has no inode until it is accepted. */
static void add_internet(struct survey *survey, const struct inet_diag_msg *socket,
                         uint64_t received, uint64_t unsent)
{
    unsigned port = ntohs(socket->id.idiag_sport);
    struct outside_object queue = {OUTSIDE_SOCKET,
                                   .inode = socket->idiag_inode,
                                   .bytes = received + unsent,
                                   .descriptor = claim(survey, socket->idiag_inode),
                                   .is_network = true,
                                   .is_unsent = unsent > received};
    uint32_t listener = survey->is_tcp ? map_get(&survey->listeners, port) : MAP_ABSENT;
    if (survey->is_tcp && socket->idiag_state == TCP_LISTEN) {
        if (listener >= NOT_OURS)
            map_put(&survey->listeners, port,
                    queue.descriptor == NO_DESCRIPTOR ? NOT_OURS : (uint32_t)queue.descriptor);
        return;
    }
    if (!queue.inode && listener < NOT_OURS) {
        const uint32_t *peer = socket->id.idiag_dst;
        queue.device = UNACCEPTED;
        queue.inode = (uint64_t)(peer[0] ^ peer[1] ^ peer[2] ^ peer[3]) << 32 | port << 16 |
                      socket->id.idiag_dport;
        queue.descriptor = (int)listener;
    }
    if (!queue.bytes || queue.descriptor == NO_DESCRIPTOR)
        return;
    AUTO_FREE char *name = name_internet(survey, socket);
    queue.name = name;
    outside_add(survey->reader->out, queue);
}

static void take_internet(struct survey *survey, const struct nlmsghdr *message)
{
    const struct inet_diag_msg *header = NLMSG_DATA(message);
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    read_attribute(message, sizeof *header, INET_DIAG_SKMEMINFO, memory, sizeof memory);
    add_internet(survey, header, memory[SK_MEMINFO_RMEM_ALLOC],
                 memory[survey->is_tcp ? SK_MEMINFO_WMEM_QUEUED : SK_MEMINFO_WMEM_ALLOC]);
}

/* These tables need no right to enter the namespace, but leave out the kernel's overhead. A line is
 * "number: address:port address:port state unsent:received timer:time retries uid timeout inode".
 */
static void read_table(struct survey *survey, uint8_t family)
{
    AUTO_FREE char *path =
        format_text("/proc/%d/net/%s%s", survey->reader->tid, survey->is_tcp ? "tcp" : "udp",
                    family == AF_INET ? "" : "6");
    FILE *table = fopen(path, "re");
    if (!table)
        return;
    for (char line[256]; fgets(line, sizeof line, table);) {
        char port[5], peer[33], peer_port[5], state[3], unsent[9], received[9], inode[21];
        if (sscanf(line, " %*[0-9]: %*[^:]:%4s %32[^:]:%4s %2s %8s:%8s %*s %*s %*s %*s %20s", port,
                   peer, peer_port, state, unsent, received, inode) != 7)
            continue;
        struct inet_diag_msg socket = {
            family, (uint8_t)strtoul(state, NULL, 16),
            .id = {htons((uint16_t)strtoul(port, NULL, 16)),
                   .idiag_dport = htons((uint16_t)strtoul(peer_port, NULL, 16))},
            .idiag_inode = (uint32_t)strtoul(inode, NULL, 10)};
        for (size_t word = strlen(peer) / 8; word-- > 0; peer[8 * word] = '\0')
            socket.id.idiag_dst[word] = (uint32_t)strtoul(peer + 8 * word, NULL, 16);
        add_internet(survey, &socket, strtoull(received, NULL, 16), strtoull(unsent, NULL, 16));
    }
    fclose(table);
}

static void take_netlink(struct survey *survey, const struct nlmsghdr *message)
{
    const struct netlink_diag_msg *header = NLMSG_DATA(message);
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    read_attribute(message, sizeof *header, NETLINK_DIAG_MEMINFO, memory, sizeof memory);
    struct outside_object queue = {
        OUTSIDE_SOCKET, .inode = header->ndiag_ino, .name = "netlink sockets",
        .bytes = memory[SK_MEMINFO_RMEM_ALLOC], .descriptor = claim(survey, header->ndiag_ino)};
    if (queue.bytes && queue.descriptor != NO_DESCRIPTOR)
        outside_add(survey->reader->out, queue);
}

/* The protocol of a socket as the kernel names it, such as "TCPv6" or "UNIX-STREAM". */
static void read_protocol(const struct outside_reader *reader, int descriptor, size_t capacity,
                          char *out)
{
    AUTO_FREE char *path = format_text("/proc/%d/fd/%d", reader->tid, descriptor);
    memset(out, 0, capacity);
    getxattr(path, "system.sockprotoname", out, capacity - 1);
}

static void survey_protocol(struct survey *survey, const char *protocol)
{
    survey->is_tcp = starts_with(protocol, "TCP");
    if (starts_with(protocol, "UNIX")) {
        struct unix_diag_req request = {AF_UNIX, .udiag_states = UINT32_MAX,
                                        .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER |
                                                      UDIAG_SHOW_RQLEN | UDIAG_SHOW_MEMINFO};
        dump(survey, &request, sizeof request, take_unix);
        add_unix_queues(survey);
    } else if (survey->is_tcp || starts_with(protocol, "UDP")) {
        struct inet_diag_req_v2 request = {
            ends_with(protocol, "v6") ? AF_INET6 : AF_INET,
            survey->is_tcp ? IPPROTO_TCP : IPPROTO_UDP, 1 << (INET_DIAG_SKMEMINFO - 1),
            .idiag_states = ((2 << TCP_CLOSING) - 1) & ~(1 << TCP_TIME_WAIT | 1 << TCP_SYN_RECV)};
        if (!dump(survey, &request, sizeof request, take_internet))
            read_table(survey, request.sdiag_family);
    } else if (strcmp(protocol, "NETLINK") == 0) {
        struct netlink_diag_req request = {AF_NETLINK, NDIAG_PROTO_ALL,
                                           .ndiag_show = NDIAG_SHOW_MEMINFO};
        dump(survey, &request, sizeof request, take_netlink);
    }
}

static int open_netlink(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* A listing costs a walk of the kernel's tables, so only the protocols in use are asked for. */
void sockets_read(struct outside_reader *reader)
{
    if (!reader->socket_list.count)
        return;
    AUTO_CLOSE int netlink = namespace_open(reader->tid, "net", open_netlink);
    struct survey survey = {reader, .netlink = netlink};
    CLEANUP(names_deinit) struct names asked = {0};
    VECTOR_EACH (socket, &reader->socket_list) {
        char protocol[32];
        if (map_get(&survey.found, socket->inode) != MAP_ABSENT)
            continue;
        read_protocol(reader, socket->number, sizeof protocol, protocol);
        protocol[strcspn(protocol, "-")] = '\0';
        size_t known = asked.list.count;
        if (names_intern(&asked, protocol) == known)
            survey_protocol(&survey, protocol);
        /* The kernel lists no TCP or UDP socket that is closed or not yet bound. */
        reader->out->unmeasured_sockets += *protocol && !starts_with(protocol, "TCP") &&
                                           !starts_with(protocol, "UDP") &&
                                           map_get(&survey.found, socket->inode) == MAP_ABSENT;
    }
    map_deinit(&survey.found);
    map_deinit(&survey.listeners);
    VECTOR_DEINIT(&survey.unix_sockets);
    names_deinit(&survey.unix_names);
}
