// What an operator does in vCenter, through VMware's own client.
package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"os"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func act(w http.ResponseWriter, r *http.Request) {
	ctx := context.Background()
	address := &url.URL{Scheme: "http", Host: os.Args[1], Path: "/sdk", User: url.UserPassword("vcsim", "<pass&word>")}
	client := must(govmomi.NewClient(ctx, address, true))
	defer client.Logout(ctx)
	vm := object.NewVirtualMachine(client.Client, types.ManagedObjectReference{Type: "VirtualMachine", Value: r.FormValue("id")})
	var facts mo.VirtualMachine
	must(0, vm.Properties(ctx, vm.Reference(), []string{"parent", "config"}, &facts))
	folder := object.NewFolder(client.Client, *facts.Parent)
	wait := func(task *object.Task, err error) { must(0, must(task, err).Wait(ctx)) }

	result := ""
	switch r.FormValue("verb") {
	case "power-off":
		wait(vm.PowerOff(ctx))
	case "destroy":
		wait(vm.Destroy(ctx))
	case "clone":
		config := &types.VirtualMachineConfigSpec{ExtraConfig: facts.Config.ExtraConfig}
		wait(vm.Clone(ctx, folder, r.FormValue("name"), types.VirtualMachineCloneSpec{Config: config}))
	case "attach":
		devices := object.VirtualDeviceList(facts.Config.Hardware.Device)
		first := devices.SelectByType((*types.VirtualDisk)(nil))[0].GetVirtualDevice()
		disk := devices.CreateDisk(devices.FindByKey(first.ControllerKey).(types.BaseVirtualController), types.ManagedObjectReference{}, r.FormValue("name"))
		disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo).Datastore = nil
		disk.CapacityInKB = 1024
		must(0, vm.AddDevice(ctx, disk))
	case "snapshot":
		wait(vm.CreateSnapshot(ctx, r.FormValue("name"), "", false, false))
	case "make-tag", "read-tag":
		session := rest.NewClient(client.Client)
		must(0, session.Login(ctx, address.User))
		manager := tags.NewManager(session)
		if r.FormValue("verb") == "read-tag" {
			result = must(manager.ListAttachedTags(ctx, vm))[0]
			break
		}
		category := must(manager.CreateCategory(ctx, &tags.Category{Name: r.FormValue("name"), Cardinality: "SINGLE"}))
		result = must(manager.CreateTag(ctx, &tags.Tag{Name: r.FormValue("name"), CategoryID: category}))
	case "make-folder":
		result = must(folder.CreateFolder(ctx, r.FormValue("name"))).Reference().Value
	case "end-sessions":
		var manager mo.SessionManager
		must(0, client.RetrieveOne(ctx, *client.ServiceContent.SessionManager, nil, &manager))
		for _, each := range manager.SessionList {
			if each.Key != manager.CurrentSession.Key {
				must(0, client.SessionManager.TerminateSession(ctx, []string{each.Key}))
			}
		}
	}
	json.NewEncoder(w).Encode(result)
}
