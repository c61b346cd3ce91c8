#include "programs/sampler/meeting.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "programs/sampler/failure.h"

#define ATTEMPTS 100
#define HANDING_WAIT_MS 1000

/* One byte, and a descriptor with it. */
struct parcel {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
};

static void prepare(struct parcel *parcel)
{
    *parcel = (struct parcel){.data = {&parcel->byte, 1}};
    parcel->header = (struct msghdr){.msg_iov = &parcel->data,
                                     .msg_iovlen = 1,
                                     .msg_control = parcel->control,
                                     .msg_controllen = sizeof parcel->control};
}

/* An abstract socket has no owner and no mode, so each side asks the kernel about the other. */
static bool is_same_user(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

static bool hand_over(int connection, int client)
{
    struct parcel parcel;
    prepare(&parcel);
    struct cmsghdr *control = CMSG_FIRSTHDR(&parcel.header);
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof client), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &client, sizeof client);
    /* Without an answer, that sampler was just ending. */
    return sendmsg(connection, &parcel.header, MSG_NOSIGNAL) == 1 &&
           recv(connection, &parcel.byte, 1, 0) == 1;
}

bool meeting_join(const char *uuid, const char *terms, int client, int *listener)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1;
    append(name, sizeof address.sun_path - 1, "cushim-sampler-%u-%s-%016llx", geteuid(), uuid,
           (unsigned long long)hash_text(terms));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    int error = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++, nap(10 * MILLISECOND)) {
        *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (*listener < 0) {
            error = errno;
            break;
        }
        if (bind(*listener, (struct sockaddr *)&address, size) == 0 &&
            listen(*listener, SOMAXCONN) == 0) {
            return true;
        }
        error = errno;
        bool handed = connect(*listener, (struct sockaddr *)&address, size) == 0 &&
                      is_same_user(*listener) && hand_over(*listener, client);
        close(*listener);
        if (handed) {
            *listener = -1;
            return true;
        }
    }
    return fail("socket", "the sampler cannot use its socket @%s: %s. `ss -xp` shows who has it.",
                name, strerror(error));
}

int meeting_accept(int listener)
{
    int client = -1;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct parcel parcel;
    prepare(&parcel);
    if (is_same_user(connection) &&
        poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, HANDING_WAIT_MS) == 1 &&
        recvmsg(connection, &parcel.header, MSG_CMSG_CLOEXEC) == 1 &&
        CMSG_FIRSTHDR(&parcel.header)) {
        memcpy(&client, CMSG_DATA(CMSG_FIRSTHDR(&parcel.header)), sizeof client);
        send(connection, &parcel.byte, 1, MSG_NOSIGNAL);
    }
    close(connection);
    return client;
}
