import assert from "node:assert/strict";
import { createClient, WatchError } from "redis";

async function main(port) {
    const socket = { host: "127.0.0.1", port, reconnectStrategy: false };

    for (const RESP of [2, 3]) {
        const client = await createClient({ socket, RESP, database: RESP, name: "shop" }).connect();
        const other = await client.duplicate().connect();

        const lock = { condition: "NX", expiration: { type: "EX", value: 600 } };
        assert.deepEqual(await Promise.all(["a", "b"].map((owner) => client.set("lock", owner, lock))), ["OK", null]);

        await client.hSet("user", { name: "Zoë", visits: 1 });
        assert.deepEqual(await client.hExpire("user", ["visits", "absent"], 600), [1, -2]);
        assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "Zoë", visits: "1" });
        await client.zAdd("board", [{ score: 1.5, value: "a" }, { score: Infinity, value: "b" }]);
        const leaders = await client.zRangeWithScores("board", 0, -1, { REV: true });
        assert.deepEqual(leaders, [{ value: "b", score: Infinity }, { value: "a", score: 1.5 }]);

        const counting = client.multi().incr("hits").expire("hits", 600, "NX").ttl("hits");
        assert.deepEqual(await counting.exec(), [1, 1, 600]);
        await client.watch("hits");
        await other.incr("hits");
        await assert.rejects(client.multi().set("hits", "0").exec(), WatchError);

        const job = other.brPop("jobs", 0);
        await client.lPush("jobs", "first");
        assert.deepEqual(await job, { key: "jobs", element: "first" });

        const keys = [];
        for await (const page of client.scanIterator({ COUNT: 2 })) keys.push(...page);
        assert.deepEqual(keys.sort(), ["board", "hits", "lock", "user"]);

        let hear;
        const heard = new Promise((resolve) => (hear = resolve));
        await other.subscribe(`__keyevent@${RESP}__:expired`, hear);
        await client.configSet("notify-keyspace-events", "Ex");
        await client.pExpire("lock", 10);
        assert.equal(await heard, "lock");

        await Promise.all([client.close(), other.close()]);
    }
}

main(Number(process.argv[2])).then(() => console.log("done"));
