#include <sys/socket.h>
#include <unistd.h>

#include "base/option.h"
#include "commands/ebb/auditor.h"
#include "commands/installers.h"
#include "dashboard/dashboard.h"
#include "dashboard/hosts.h"
#include "runtime/lifecycle.h"
#include "support/testing.h"

static void only_addresses_localhost_and_listed_names_are_trusted(void **state) {
    (void)state;
    const char *trusted[] = {"localhost", "LocalHost:8379", "127.0.0.1", "10.1.2.3:80",
                             "[::1]",     "[::1]:8379",     "cache",     "Cache.test:1"};
    const char *foreign[] = {"",
                             ":80",
                             "evil.test",
                             "localhost.evil.test",
                             "cach",
                             "[cache]",
                             "[::1].evil",
                             "127.0.0.1.evil.test",
                             "localhost:1@evil",
                             "::1",
                             "127.0.1:80",
                             "cache cache.test"};
    for (size_t i = 0; i < COUNT_OF(trusted); i++)
        assert_true(host_is_trusted(slice_of(trusted[i]), SLICE("cache  cache.test")));
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_false(host_is_trusted(slice_of(foreign[i]), SLICE("cache  cache.test")));
}

static void expect_status(struct instance *instance, struct dashboard *dashboard, bool is_untrusted,
                          const char *status) {
    const char request[] =
        "GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic OnNlY3JldA==\r\n\r\n"; /* :secret */
    char reply[sizeof "HTTP/1.1 200"] = {0};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(write(ends[0], request, strlen(request)), strlen(request));
    dashboard_accept(dashboard, ends[1], is_untrusted);
    while (read(ends[0], reply, sizeof reply - 1) < 0) {
        assert_true(loop_wait(instance->loop, 1000) > 0);
        loop_serve(instance->loop);
    }
    assert_string_equal(reply + strlen("HTTP/1.1 "), status);
    close(ends[0]);
}

static void a_stranger_is_served_only_once_there_is_a_password(void **state) {
    (void)state;
    struct instance *instance = instance_create(1);
    struct text error = {0};
    sessions_install(instance);
    struct dashboard *dashboard = dashboard_install(instance, auditor_install(instance, NULL));
    assert_true(dashboard_switch(dashboard, true, &error));
    expect_status(instance, dashboard, true, "403");
    expect_status(instance, dashboard, false, "200");
    assert_true(options_set(instance->options, SLICE("requirepass"), SLICE("secret"), &error));
    expect_status(instance, dashboard, true, "200");
    instance_destroy(instance);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_addresses_localhost_and_listed_names_are_trusted),
        cmocka_unit_test(a_stranger_is_served_only_once_there_is_a_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
