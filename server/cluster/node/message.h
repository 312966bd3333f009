/* What nodes say to each other. A message is a run of little-endian numbers of 8 bytes, and then a body:
 *
 *     kind | lineage | term | incarnation | the numbers of its kind, in the order below | body
 *
 * The network has checked that both nodes speak this version of it. */
#ifndef SERVER_CLUSTER_NODE_MESSAGE_H
#define SERVER_CLUSTER_NODE_MESSAGE_H

#include "server/cluster/node/node.h"
#include "store/round.h"

typedef enum {
    MESSAGE_PULSE = 1, /* the sender is alive, but busy */
    MESSAGE_STATUS,
    MESSAGE_PIECE, /* of a message that is too large for a frame */
    MESSAGE_APPEND,
    MESSAGE_APPENDED,
    MESSAGE_ASK_VOTE,
    MESSAGE_VOTE,
    MESSAGE_TAKE_OVER,
    MESSAGE_ASK_CONFIRM, /* whether the sender's term is still the latest */
    MESSAGE_CONFIRM,
    MESSAGE_KINDS
} PeerMessageKind;

/* The body is the client address, as by text_put, the members, and then pairs of a node and its latest
 * incarnation. */
typedef struct {
    uint64_t role;
    uint64_t nonce; /* random; new whenever the sender may have lost something */
    uint64_t echo;  /* the receiver's nonce, which shows that this was said after its loss */
    RoundPoint last;
    uint64_t commit, doubt_level;
    uint64_t listed_hash;  /* of its --cluster */
    uint64_t is_elected;   /* it leads, or will once a majority has its log */
    uint64_t has_database; /* the cluster's */
    uint64_t is_damaged, has_damaged_history, is_full, has_old_database;
    uint64_t is_cofounder; /* the receiver was empty, with that nonce, when the sender founded the cluster */
} PeerStatus;

enum { MESSAGE_NUMBERS_MAX = sizeof(PeerStatus) / 8, MESSAGE_HEAD_MAX = (4 + MESSAGE_NUMBERS_MAX) * 8 };

typedef struct {
    uint64_t kind, lineage, term;
    union {
        uint64_t numbers[MESSAGE_NUMBERS_MAX];
        struct {
            uint64_t leads;
        } pulse;
        PeerStatus status;
        struct {
            uint64_t serial, offset, size;
        } piece;
        struct {
            uint64_t index,
                tagged_term; /* of the round before those in the body, which are as by round_put */
            uint64_t agreed_index;
            uint64_t is_oldest; /* the leader has nothing earlier to send */
        } append;
        struct {
            uint64_t rejected_index, last_index, is_full;
        } appended;
        struct {
            uint64_t index, term; /* of the candidate's last round */
            uint64_t is_trial, is_handover;
        } ask_vote;
        struct {
            uint64_t is_granted, is_trial;
        } vote;
        struct {
            uint64_t index, term;
        } take_over;
        struct {
            uint64_t serial;
        } confirm;
    };
    Bytes body;
    uint64_t incarnation; /* the sender's; 0 in a pulse from its other thread */
} PeerMessage;

/* Writes all but the body, and gives the size. */
size_t message_encode_head(const PeerMessage *message, char *head);

/* `out->body` borrows from the frame. False if it is malformed. */
bool message_decode(Bytes frame, PeerMessage *out);

/* The parts of bodies. A `put` that fails sets `out->failed`. A `take` borrows, and is false if the rest is
 * malformed or, for a round, empty. */
void number_put(ByteBuffer *out, uint64_t number);
bool number_take(Bytes *rest, uint64_t *out);
void text_put(ByteBuffer *out, Bytes text);
bool text_take(Bytes *rest, Bytes *out);
bool address_take(Bytes *rest, char out[NODE_ADDRESS_SIZE]);
void round_put(ByteBuffer *out, const Round *round);
bool round_take(Bytes *rest, Round *out); /* of `point`, only the term and its tag */
void membership_put(ByteBuffer *out, const Membership *membership);
bool membership_take(Bytes *rest, Membership *out);

#endif
