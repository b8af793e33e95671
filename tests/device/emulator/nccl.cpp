/* A stand-in for NCCL, over MPI's sends. As with the real one, traffic with a rank that has faulted
 * never ends unless its communicator is aborted. */
#include "symbols.h"

#if __has_include(<nccl.h>)
#include <mpi.h>
#include <nccl.h>
#include <sched.h>

#include <memory>
#include <vector>

#include "language.h"

using emulator::require;

namespace {

/* A communicator's messages travel on MPI_COMM_WORLD, with a tag of their own. */
struct unique_id {
    int maker, tag;
};

struct communicator {
    std::vector<int> ranks;
    int member, tag;
    bool aborted;
};

/* What is received replaces the memory, unless it is the second or a later term of a sum. */
struct message {
    communicator *comm;
    int peer;
    enum { SEND, RECEIVE, ADD } kind;
    char *data;
    size_t count;
    ncclDataType_t type;
    std::vector<char> staged;

    size_t bytes() const {
        return count * (type == ncclChar ? 1 : type == ncclFloat ? 4 : 8);
    }
    void start(MPI_Request *request) {
        staged.assign(data, data + bytes());
        int size = (int)bytes(), rank = comm->ranks.at(peer);
        if (kind == SEND)
            MPI_Isend(staged.data(), size, MPI_BYTE, rank, comm->tag, MPI_COMM_WORLD, request);
        else
            MPI_Irecv(staged.data(), size, MPI_BYTE, rank, comm->tag, MPI_COMM_WORLD, request);
    }
    void finish(const MPI_Status &status) const {
        if (kind == SEND) return;
        int size = 0;
        MPI_Get_count(&status, MPI_BYTE, &size);
        require((size_t)size == bytes(), "two ranks give NCCL different counts");
        if (kind == RECEIVE) return (void)memcpy(data, staged.data(), bytes());
        MPI_Reduce_local(staged.data(), data, (int)count,
                         type == ncclFloat    ? MPI_FLOAT
                         : type == ncclDouble ? MPI_DOUBLE
                                              : MPI_INT64_T,
                         MPI_SUM);
    }
};

/* A group's messages, which a graph may run many times. */
struct exchange {
    std::vector<message> messages;
    std::vector<MPI_Request> requests;

    bool try_to_finish() {
        if (messages[0].comm->aborted) return abandon();
        for (size_t i = requests.size(); i < messages.size(); i++)
            messages[i].start(&requests.emplace_back());
        std::vector<MPI_Status> statuses(requests.size());
        int done = 0;
        MPI_Testall((int)requests.size(), requests.data(), &done, statuses.data());
        if (!done) return sched_yield(), false;
        for (size_t i = 0; i < messages.size(); i++) messages[i].finish(statuses[i]);
        requests.clear();
        return true;
    }
    bool abandon() {
        for (MPI_Request &request : requests) {
            MPI_Cancel(&request);
            MPI_Request_free(&request);
        }
        requests.clear();
        return true;
    }
};

std::vector<message> group;
int depth;

ncclResult_t group_start() {
    depth++;
    return ncclSuccess;
}

ncclResult_t group_end() {
    require(depth-- > 0, "an NCCL group ends that did not start");
    if (depth > 0 || group.empty()) return ncclSuccess;
    auto all = std::make_shared<exchange>();
    all->messages.swap(group);
    emulator::enqueue_traffic([all] { return all->try_to_finish(); });
    return ncclSuccess;
}

template <decltype(message::kind) kind>
ncclResult_t post(char *data, size_t count, ncclDataType_t type, int peer, communicator *comm,
                  cudaStream_t stream) {
    require(stream != nullptr, "NCCL's work is not on the device's stream");
    require(!comm->aborted, "NCCL is given a communicator that has ended");
    group_start();
    group.push_back({comm, peer, kind, data, count, type, {}});
    return group_end();
}

ncclResult_t broadcast(char *from, char *to, size_t count, ncclDataType_t type, int root,
                       communicator *comm, cudaStream_t stream) {
    group_start();
    for (int m = 0; comm->member == root && m < (int)comm->ranks.size(); m++)
        post<message::SEND>(from, count, type, m, comm, stream);
    post<message::RECEIVE>(to, count, type, root, comm, stream);
    return group_end();
}

ncclResult_t reduce(char *from, char *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                    int root, communicator *comm, cudaStream_t stream) {
    if (op != ncclSum || type == ncclChar) return ncclInvalidArgument;
    group_start();
    post<message::SEND>(from, count, type, root, comm, stream);
    for (int m = 0; comm->member == root && m < (int)comm->ranks.size(); m++)
        (m ? post<message::ADD> : post<message::RECEIVE>)(to, count, type, m, comm, stream);
    return group_end();
}

/* Groups rooted(root, offset) for each member, with the offset of its slot in bytes. */
template <typename Rooted>
ncclResult_t from_each(communicator *comm, size_t count, ncclDataType_t type, Rooted rooted) {
    size_t slot = message{comm, 0, message::SEND, nullptr, count, type, {}}.bytes();
    group_start();
    for (int m = 0; m < (int)comm->ranks.size(); m++)
        require(rooted(m, m * slot) == ncclSuccess, "NCCL is given an invalid argument");
    return group_end();
}

ncclResult_t all_gather(char *from, char *to, size_t count, ncclDataType_t type, communicator *comm,
                        cudaStream_t stream) {
    return from_each(comm, count, type, [&](int root, size_t offset) {
        return broadcast(from, to + offset, count, type, root, comm, stream);
    });
}

template <bool scatters>
ncclResult_t reduce_to_all(char *from, char *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           communicator *comm, cudaStream_t stream) {
    return from_each(comm, count, type, [&](int root, size_t offset) {
        return reduce(from + (scatters ? offset : 0), to, count, type, op, root, comm, stream);
    });
}

ncclResult_t make_id(ncclUniqueId *made) {
    static int count;
    unique_id id;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &id.maker);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    id.tag = ++count * ranks + id.maker;
    *made = emulator::bits_of<ncclUniqueId>(id);
    return ncclSuccess;
}

/* The id's maker, which is member 0, learns who the others are, and tells them. */
ncclResult_t init(communicator **made, int members, ncclUniqueId given, int member) {
    unique_id id = emulator::bits_of<unique_id>(given);
    std::vector<int> ranks(members, id.maker);
    MPI_Status status;
    if (member > 0) {
        MPI_Sendrecv(&member, 1, MPI_INT, id.maker, id.tag, ranks.data(), members, MPI_INT,
                     id.maker, id.tag, MPI_COMM_WORLD, &status);
    } else {
        for (int i = 1, other = 0; i < members; i++) {
            MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, id.tag, MPI_COMM_WORLD, &status);
            ranks.at(other) = status.MPI_SOURCE;
        }
        for (int m = 1; m < members; m++)
            MPI_Send(ranks.data(), members, MPI_INT, ranks[m], id.tag, MPI_COMM_WORLD);
    }
    *made = new communicator{ranks, member, id.tag, false};
    return ncclSuccess;
}

/* It is kept, so that a later use is caught. */
ncclResult_t end(communicator *comm) {
    require(!comm->aborted, "an NCCL communicator is ended twice");
    comm->aborted = true;
    return ncclSuccess;
}

ncclResult_t async_error(communicator *, ncclResult_t *result) {
    return *result = ncclSuccess;
}

const char *result_text() {
    return "an invalid argument";
}

} // namespace

emulator::symbols emulator::nccl_symbols() {
    return {{"ncclGetUniqueId", (void *)make_id},
            {"ncclCommInitRank", (void *)init},
            {"ncclCommDestroy", (void *)end},
            {"ncclCommAbort", (void *)end},
            {"ncclCommGetAsyncError", (void *)async_error},
            {"ncclGetErrorString", (void *)result_text},
            {"ncclGroupStart", (void *)group_start},
            {"ncclGroupEnd", (void *)group_end},
            {"ncclSend", (void *)post<message::SEND>},
            {"ncclRecv", (void *)post<message::RECEIVE>},
            {"ncclBroadcast", (void *)broadcast},
            {"ncclReduce", (void *)reduce},
            {"ncclAllGather", (void *)all_gather},
            {"ncclAllReduce", (void *)reduce_to_all<false>},
            {"ncclReduceScatter", (void *)reduce_to_all<true>}};
}
#else
emulator::symbols emulator::nccl_symbols() {
    return {};
}
#endif
