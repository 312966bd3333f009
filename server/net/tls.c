#include "server/net/tls.h"

#include <openssl/err.h>
#include <string.h>

enum { RECORD_BYTES = 16 << 10 };

static Status refuse(Error *error, const char *what, const char *path) {
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(error, ERR_BAD_REQUEST, "cannot use %s as %s: %s", path, what,
                     reason ? reason : "OpenSSL gave no reason");
}

Status tls_context_new(const char *cert_path, const char *key_path, SSL_CTX **out, Error *error) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context) return refuse(error, "a certificate", cert_path);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* With a passphrase given, an encrypted key fails instead of prompting. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    Status status = STATUS_OK;
    if (SSL_CTX_use_certificate_chain_file(context, cert_path) != 1)
        status = refuse(error, "a PEM certificate", cert_path);
    else if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context) != 1)
        status = refuse(error, "the certificate's unencrypted PEM key", key_path);
    if (status)
        SSL_CTX_free(context);
    else
        *out = context;
    return status;
}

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
