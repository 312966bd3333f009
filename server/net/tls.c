#include "server/net/tls.h"

#include <openssl/err.h>

enum { RECORD_BYTES = 16 << 10 };

SSL *tls_new(SSL_CTX *context) {
    SSL *tls = SSL_new(context);
    if (!tls) return NULL;
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(tls) || !SSL_get_wbio(tls)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}

bool tls_decrypt(SSL *tls, Bytes received, ByteBuffer *plain) {
    size_t size;
    if (!BIO_write_ex(SSL_get_rbio(tls), received.data, received.size, &size)) return false;
    ERR_clear_error();
    for (;;) {
        if (!byte_buffer_reserve(plain, RECORD_BYTES)) return false;
        if (!SSL_read_ex(tls, plain->data + plain->size, RECORD_BYTES, &size))
            return SSL_get_error(tls, 0) == SSL_ERROR_WANT_READ;
        plain->size += size;
    }
}

static bool drain(SSL *tls, ByteBuffer *outgoing) {
    size_t size = BIO_ctrl_pending(SSL_get_wbio(tls));
    if (size == 0) return true;
    if (!byte_buffer_reserve(outgoing, size) ||
        !BIO_read_ex(SSL_get_wbio(tls), outgoing->data + outgoing->size, size, &size))
        return false;
    outgoing->size += size;
    return true;
}

bool tls_encrypt(SSL *tls, Bytes plain, ByteBuffer *outgoing) {
    /* A record at a time, since the memory that OpenSSL writes into never shrinks. */
    for (size_t at = 0, written; at < plain.size; at += written) {
        size_t size = plain.size - at < RECORD_BYTES ? plain.size - at : RECORD_BYTES;
        if (!SSL_write_ex(tls, plain.data + at, size, &written) || !drain(tls, outgoing)) return false;
    }
    return drain(tls, outgoing);
}
