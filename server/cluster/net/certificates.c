#include "server/cluster/net/certificates.h"

#include "server/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

Status certificates_load(const Options *options, SSL_CTX **out, Error *error) {
    SSL_CTX *context = *out = NULL;
    if (!options->peer_cert) return STATUS_OK;
    if (tls_context_new(options->peer_cert, options->peer_key, &context, error)) return error->status;
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    if (SSL_CTX_load_verify_file(context, options->peer_ca) == 1) {
        *out = context;
        return STATUS_OK;
    }
    ERR_clear_error();
    SSL_CTX_free(context);
    return error_set(error, ERR_BAD_REQUEST, "cannot read PEM certificates from %s (--peer-ca)",
                     options->peer_ca);
}

bool certificate_names(const SSL *tls, const char *host) {
    X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate) return false;
    int verdict = X509_check_ip_asc(certificate, host, 0);
    bool is_name = verdict == -2;
    return (is_name ? X509_check_host(certificate, host, 0, 0, NULL) : verdict) == 1;
}

bool certificate_is_trusted(const SSL *tls, SSL_CTX *context) {
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool is_trusted =
        check &&
        X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), SSL_get0_peer_certificate(tls),
                            SSL_get_peer_cert_chain(tls)) == 1 &&
        X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return is_trusted;
}

const char *tls_failure(const SSL *tls) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    long verdict = SSL_get_verify_result(tls);
    ERR_clear_error();
    return verdict == X509_V_OK ? reason : X509_verify_cert_error_string(verdict);
}
