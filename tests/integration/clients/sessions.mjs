import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { RedisStore } from "connect-redis";
import express from "express";
import session from "express-session";
import { createClient } from "redis";

async function main(port) {
    const client = await createClient({ socket: { host: "127.0.0.1", port } }).connect();
    const store = new RedisStore({ client });
    const site = express()
        .use(session({ store, secret: "test", resave: false, saveUninitialized: false, cookie: { maxAge: 600000 } }))
        .get("/visit", (request, response) => {
            request.session.visits = (request.session.visits || 0) + 1;
            response.json(request.session.visits);
        })
        .get("/look", (request, response) => response.json(request.session.visits || 0))
        .get("/brief", (request, response) => response.json((request.session.cookie.maxAge = 1000)))
        .get("/leave", (request, response) => request.session.destroy(() => response.json(0)))
        .listen(0, "127.0.0.1");
    await once(site, "listening");

    const browser = () => {
        let cookie = "";
        return async (path) => {
            const response = await fetch(`http://127.0.0.1:${site.address().port}${path}`, { headers: { cookie } });
            cookie = (response.headers.get("set-cookie") || cookie).split(";")[0];
            return response.json();
        };
    };

    const first = browser();
    assert.deepEqual([await first("/visit"), await first("/visit")], [1, 2]);
    const [key] = await client.keys("sess:*");
    await client.expire(key, 100);
    assert.equal(await first("/look"), 2);
    assert.ok((await client.ttl(key)) > 500, "a request renews the session");

    const second = browser();
    assert.equal(await second("/visit"), 1);
    assert.deepEqual((await store.all()).map((each) => each.visits).sort(), [1, 2]);
    await second("/leave");
    assert.equal(await store.length(), 1);

    await first("/brief");
    while ((await client.dbSize()) > 0) await setTimeout(20);
    assert.equal(await first("/visit"), 1);

    await store.clear();
    assert.equal(await client.dbSize(), 0);
    site.close();
    site.closeAllConnections();
    await client.close();
}

main(Number(process.argv[2])).then(() => console.log("done"));
