import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { createClient } from "redis";

async function waitFor(read, value) {
    while ((await read()) !== value) await setTimeout(5);
}

async function main(port) {
    const socket = { host: "127.0.0.1", port, reconnectStrategy: false };
    const plain = await createClient({ socket }).connect();
    const cached = await createClient({ socket, RESP: 3, clientSideCache: { maxEntries: 100 } }).connect();
    const price = () => cached.get("price");

    await plain.set("price", "1");
    for (let i = 0; i < 100; i++) assert.equal(await price(), "1");
    assert.match(await plain.info("commandstats"), /cmdstat_get:calls=1,/);
    await plain.set("price", "2");
    await waitFor(price, "2");

    await plain.pExpire("price", 300);
    await waitFor(price, null);

    await plain.hSet("user", { name: "Zoë", token: "t" });
    assert.equal(await cached.hGet("user", "token"), "t");
    await plain.hpExpire("user", "token", 300);
    await waitFor(() => cached.hGet("user", "token"), null);

    assert.equal(await cached.hGet("user", "name"), "Zoë");
    await plain.flushAll();
    await waitFor(() => cached.hGet("user", "name"), null);

    await Promise.all([plain.close(), cached.close()]);
}

main(Number(process.argv[2])).then(() => console.log("done"));
