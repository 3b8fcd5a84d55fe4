-- What nodes settle among themselves. Advisory locks are under 1297306706, which is "MSTR".

-- Renews a lease, and tells the node its place among the others. A function keeps its plan, which would cost more than the query.
CREATE FUNCTION muster.renew(
    me bigint, lease_ms bigint, serves boolean,
    OUT is_renewed boolean, OUT has_lapsed boolean, OUT ahead bigint, OUT others bigint
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    UPDATE muster.nodes SET expires = clock_timestamp() + lease_ms * interval '1 ms', serving = serves WHERE id = me;
    is_renewed := FOUND;
    SELECT count(*) FILTER (WHERE expires < now()) > 0,
           count(*) FILTER (WHERE serving AND expires >= now() AND id < me),
           count(*) FILTER (WHERE serving AND expires >= now())
    INTO has_lapsed, ahead, others FROM muster.nodes WHERE id <> me;
END $$;

-- Gives a node up, or with null all whose leases have lapsed. From then on it can commit nothing, and cannot renew.
CREATE FUNCTION muster.give_up(leaver bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gone bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(1297306706, 1);
    FOR gone IN DELETE FROM muster.nodes WHERE coalesce(id = leaver, expires < clock_timestamp()) RETURNING id LOOP
        -- This waits for a commit of the node's that is under way.
        DELETE FROM muster.receipts WHERE node = gone;
        UPDATE muster.chains SET owner = 1 WHERE owner = gone;
        UPDATE muster.allotments SET wanted = 0, until = clock_timestamp() + interval '1 s' * CASE WHEN leaver IS NULL THEN 3 ELSE 1 END
        WHERE node = gone;
        WITH moved AS (DELETE FROM muster.tallies WHERE node = gone RETURNING *)
        INSERT INTO muster.tallies AS had SELECT 0, caller, plan, state, tasks FROM moved
        ON CONFLICT (caller, plan, state, node) DO UPDATE SET tasks = had.tasks + excluded.tasks;
    END LOOP;
END $$;

-- Gives the node as many of the places it has asked for as no other node has, and books `booked` of the agent's time.
-- Those that it `holds` count whatever it is given. It also tells what the others want, and how much of that comes
-- before this node in their common order.
CREATE FUNCTION muster.allot(
    me bigint, whose text, most bigint, holds bigint, asked bigint, wants bigint, booked interval, spacing interval,
    OUT given bigint, OUT others bigint, OUT ahead bigint, OUT wait interval
) LANGUAGE plpgsql AS $$
BEGIN
    -- It is soon said again, so it need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(1297306706, hashtext(whose) | 2);
    PERFORM FROM muster.nodes WHERE id = me FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this node''s lease has lapsed';
    END IF;
    DELETE FROM muster.allotments WHERE agent = whose AND until < clock_timestamp();
    SELECT greatest(0, least(asked, most - coalesce(sum(places), 0))), coalesce(sum(wanted), 0),
           coalesce(sum(wanted) FILTER (WHERE node < me), 0)
    INTO given, others, ahead FROM muster.allotments WHERE agent = whose AND node <> me;
    INSERT INTO muster.allotments AS had VALUES (whose, me, greatest(given, holds), wants)
    ON CONFLICT (agent, node) DO UPDATE SET places = excluded.places, wanted = wants
    WHERE (had.places, had.wanted) <> (excluded.places, wants);
    IF booked > interval '0' THEN
        INSERT INTO muster.rates AS had VALUES (whose, clock_timestamp() + booked, spacing)
        -- A rate that has been raised need not wait out what was booked under the old one.
        ON CONFLICT (agent) DO UPDATE
        SET free = greatest(CASE WHEN spacing >= had.apart THEN had.free END, clock_timestamp()) + booked, apart = spacing
        RETURNING free - booked - clock_timestamp() INTO wait;
    END IF;
END $$;

-- Whether there is anything for a node to see to.
CREATE FUNCTION muster.signs(
    me bigint, moment bigint,
    OUT has_letters boolean, OUT registry bigint, OUT has_orphans boolean, OUT has_due_webhooks boolean,
    OUT has_stirring boolean
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT EXISTS (SELECT FROM muster.inbox WHERE (SELECT owner FROM muster.chains WHERE key = chain) = me),
           coalesce((SELECT length FROM muster.chains WHERE key = 0), -1),
           EXISTS (SELECT FROM muster.chains WHERE owner = 1),
           EXISTS (SELECT FROM muster.webhooks WHERE due <= moment),
           EXISTS (SELECT FROM muster.inbox WHERE (SELECT owner FROM muster.chains WHERE key = chain) = 0)
               OR EXISTS (SELECT FROM muster.chains WHERE owner = 0 AND wake <= moment)
    INTO has_letters, registry, has_orphans, has_due_webhooks, has_stirring;
END $$;
