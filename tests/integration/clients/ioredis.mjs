import assert from "node:assert/strict";
import { once } from "node:events";
import Redis from "ioredis";

async function main(port) {
    const client = new Redis({ host: "127.0.0.1", port, keyPrefix: "app:", connectionName: "shop" });
    const other = client.duplicate();
    await once(client, "ready");

    const filling = client.pipeline();
    for (let number = 0; number < 1000; number++) filling.set(`page:${number}`, number, "EX", 600);
    assert.deepEqual(await filling.exec(), Array(1000).fill([null, "OK"]));
    assert.equal(new Set((await client.scanStream({ match: "app:page:*" }).toArray()).flat()).size, 1000);

    const bytes = Buffer.from([0, 255, 13, 10]);
    await client.set("bytes", bytes);
    assert.deepEqual(await client.getBuffer("bytes"), bytes);

    const [[failure], counted] = await client.multi().incr("bytes").incr("count").exec();
    assert.match(failure.message, /not an integer/);
    assert.deepEqual(counted, [null, 1]);

    // The library sends EVALSHA, and falls back on EVAL when it reads NOSCRIPT.
    client.defineCommand("release", {
        numberOfKeys: 1,
        lua: "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1]) or 0",
    });
    await client.set("lock", "mine", "PX", 600000, "NX");
    assert.equal(await client.release("lock", "theirs"), 0);
    await client.script("FLUSH");
    assert.equal(await client.release("lock", "mine"), 1);

    // After a lost connection it subscribes again by itself.
    await other.psubscribe("news:*");
    const message = once(other, "pmessage");
    assert.equal(await client.client("KILL", "TYPE", "pubsub"), 1);
    while ((await client.publish("news:today", "hello")) === 0);
    assert.deepEqual(await message, ["news:*", "news:today", "hello"]);

    const monitor = await client.monitor();
    const shown = once(monitor, "monitor");
    await client.get('a "b"');
    assert.deepEqual((await shown)[1], ["get", 'app:a "b"']);

    monitor.disconnect();
    await Promise.all([client.quit(), other.quit()]);
}

main(Number(process.argv[2])).then(() => console.log("done"));
