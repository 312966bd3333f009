#include "protocol/tls_context.h"

#include <openssl/err.h>
#include <string.h>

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
