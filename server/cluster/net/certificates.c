#include "server/cluster/net/certificates.h"

#include "server/cluster/net/address.h"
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

static bool names(X509 *certificate, const char *host) {
    if (!certificate) return false;
    int verdict = X509_check_ip_asc(certificate, host, 0);
    bool is_name = verdict == -2;
    return (is_name ? X509_check_host(certificate, host, 0, 0, NULL) : verdict) == 1;
}

bool certificate_names(const SSL *tls, const char *host) {
    return names(SSL_get0_peer_certificate(tls), host);
}

static bool is_accepted(SSL_CTX *context, X509 *certificate, STACK_OF(X509) * chain) {
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool is_trusted = check &&
                      X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), certificate, chain) == 1 &&
                      X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return is_trusted;
}

bool certificate_is_trusted(const SSL *tls, SSL_CTX *context) {
    return is_accepted(context, SSL_get0_peer_certificate(tls), SSL_get_peer_cert_chain(tls));
}

Status certificates_check_own(SSL_CTX *context, const char *address, Error *error) {
    X509 *own = SSL_CTX_get0_certificate(context);
    STACK_OF(X509) *chain = NULL;
    PeerAddress parts;
    if (peer_address_split(address, &parts, error)) return error->status;
    if (!names(own, parts.host))
        return error_set(error, ERR_BAD_REQUEST, "--peer-cert does not name this node's host, %s",
                         parts.host);
    (void)SSL_CTX_get0_chain_certs(context, &chain);
    if (is_accepted(context, own, chain)) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST,
                     "--peer-cert is not valid now, or no authority in --peer-ca has signed it");
}

const char *tls_failure(const SSL *tls) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    long verdict = SSL_get_verify_result(tls);
    ERR_clear_error();
    return verdict == X509_V_OK ? reason : X509_verify_cert_error_string(verdict);
}
